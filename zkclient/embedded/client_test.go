package embedded_test

import (
	"errors"
	"io"
	"log"
	"sync"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"
	"go.uber.org/goleak"

	"gregor/zkclient/embedded"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// patience is how long a test waits for something that must happen.
const patience = 30 * time.Second

var open = zk.WorldACL(zk.PermAll)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantErr(t testing.TB, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got error %v, want %v", got, want)
	}
}

func receive[T any](t testing.TB, from <-chan T) T {
	t.Helper()
	select {
	case v := <-from:
		return v
	case <-time.After(patience):
		t.Fatal("nothing arrived")
		panic("unreachable")
	}
}

func start(t testing.TB, dir string) *embedded.Server {
	t.Helper()
	server, err := embedded.Start(embedded.Config{Listen: "127.0.0.1:0", Dir: dir})
	must(t, err)
	t.Cleanup(func() { _ = server.Close() })
	return server
}

// client is a go-zookeeper connection that records its watch events.
type client struct {
	*zk.Conn
	t      testing.TB
	states chan zk.State

	mu     sync.Mutex
	events []string
}

func connect(t testing.TB, addr string) *client { return connectFor(t, addr, patience) }

func connectFor(t testing.TB, addr string, timeout time.Duration) *client {
	t.Helper()
	c := &client{t: t, states: make(chan zk.State, 1000)}
	conn, ended, err := zk.Connect([]string{addr}, timeout,
		zk.WithLogger(log.New(io.Discard, "", 0)), zk.WithEventCallback(c.record))
	must(t, err)
	c.Conn = conn
	t.Cleanup(func() {
		conn.Close()
		for more := true; more; {
			_, more = <-ended
		}
	})
	c.await(zk.StateHasSession)
	return c
}

func (c *client) record(ev zk.Event) {
	if ev.Type == zk.EventSession {
		c.states <- ev.State
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.events = append(c.events, ev.Type.String()+" "+ev.Path)
}

// takeEvents returns the events of every change so far, since they all come
// before the reply to a new request.
func (c *client) takeEvents() []string {
	c.t.Helper()
	_, _, err := c.Exists("/")
	must(c.t, err)
	c.mu.Lock()
	defer c.mu.Unlock()
	events := c.events
	c.events = nil
	return events
}

func (c *client) await(want zk.State) {
	c.t.Helper()
	for reached := false; !reached; {
		reached = receive(c.t, c.states) == want
	}
}

func (c *client) create(path string, flags int32) string {
	c.t.Helper()
	created, err := c.Create(path, []byte(path), flags, open)
	must(c.t, err)
	return created
}

func (c *client) set(path, data string) {
	c.t.Helper()
	_, err := c.Set(path, []byte(data), -1)
	must(c.t, err)
}

// stat returns nil for a node that does not exist.
func (c *client) stat(path string) *zk.Stat {
	c.t.Helper()
	found, stat, err := c.Exists(path)
	must(c.t, err)
	if !found {
		return nil
	}
	return stat
}

// watch sets a watch on a node's existence and data.
func (c *client) watch(path string) <-chan zk.Event {
	c.t.Helper()
	_, _, fired, err := c.ExistsW(path)
	must(c.t, err)
	return fired
}

func (c *client) watchChildren(path string) <-chan zk.Event {
	c.t.Helper()
	_, _, fired, err := c.ChildrenW(path)
	must(c.t, err)
	return fired
}

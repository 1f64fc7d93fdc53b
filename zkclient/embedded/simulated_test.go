package embedded_test

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-zookeeper/zk"

	"gregor/zkclient/embedded"
)

// memoryStore is a Store whose commits can be held up and failed.
type memoryStore struct {
	mu      sync.Mutex
	records map[string][]byte
	commits int
	outcome chan error // if set, each commit waits for its outcome here
}

func (m *memoryStore) Load(restore func(embedded.Record) error) error {
	for key, value := range m.records {
		if err := restore(embedded.Record{Key: key, Value: value}); err != nil {
			return err
		}
	}
	return nil
}

func (m *memoryStore) Commit(records []embedded.Record) error {
	m.mu.Lock()
	outcome := m.outcome
	m.commits++
	m.mu.Unlock()
	if outcome != nil {
		if err := <-outcome; err != nil {
			return err
		}
	}
	for _, r := range records {
		m.records[r.Key] = r.Value
	}
	maps.DeleteFunc(m.records, func(_ string, value []byte) bool { return value == nil })
	return nil
}

func (m *memoryStore) Close() error { return nil }

// hold makes commits wait on the returned channel, and counts them afresh.
func (m *memoryStore) hold() chan<- error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.outcome, m.commits = make(chan error), 0
	return m.outcome
}

// pipeListener hands out in-memory connections.
type pipeListener chan net.Conn

func (l pipeListener) Accept() (net.Conn, error) {
	if conn, ok := <-l; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (l pipeListener) Close() error   { close(l); return nil }
func (l pipeListener) Addr() net.Addr { return &net.UnixAddr{Name: "pipe"} }

// simulation is a server with no real disk, network or clock.
type simulation struct {
	*embedded.Server
	t        *testing.T
	cfg      embedded.Config
	store    *memoryStore
	listener pipeListener
}

func simulate(t *testing.T, cfg embedded.Config, test func(*testing.T, *simulation)) {
	synctest.Test(t, func(t *testing.T) {
		s := &simulation{t: t, cfg: cfg, store: &memoryStore{records: map[string][]byte{}}}
		s.start()
		defer func() { _ = s.Close() }()
		test(t, s)
	})
}

func (s *simulation) start() {
	s.listener, s.store.outcome = make(pipeListener), nil
	server, err := embedded.Serve(s.listener, s.store, s.cfg)
	must(s.t, err)
	s.Server = server
}

func (s *simulation) dial() wire {
	client, server := net.Pipe()
	s.listener <- server
	return newWire(s.t, client)
}

func (s *simulation) session(timeout time.Duration) (wire, lease) {
	w := s.dial()
	return w, w.handshake(lease{Millis: int32(timeout.Milliseconds())})
}

const day = 24 * time.Hour

func (w wire) wantSilence(d time.Duration) {
	w.t.Helper()
	must(w.t, w.SetReadDeadline(time.Now().Add(d)))
	_, err := w.Read(make([]byte, 1))
	wantErr(w.t, err, os.ErrDeadlineExceeded)
	must(w.t, w.SetReadDeadline(time.Time{}))
}

func TestNothingShowsBeforeItIsStored(t *testing.T) {
	simulate(t, embedded.Config{}, func(t *testing.T, s *simulation) {
		writer, _ := s.session(day)
		reader, _ := s.session(day)
		watcher, _ := s.session(day)
		watcher.call(noNode, opExists, "/n", true)
		outcome := s.store.hold()

		writer.send(1, createRequest("/n", 0))
		synctest.Wait()
		reader.send(1, opExists, "/n", false)
		newcomer, monitor := s.dial(), s.dial()
		newcomer.send(connectRequest(0, lease{Millis: 60_000}))
		_, err := io.WriteString(monitor, "srvr")
		must(t, err)
		for _, w := range []wire{writer, reader, watcher, newcomer, monitor} {
			w.wantSilence(time.Second)
		}

		outcome <- nil
		equal(t, "create", writer.reply().Code, 0)
		watcher.wantEvent(int(zk.EventNodeCreated), "/n")
		newcomer.wantSilence(time.Second) // Its session is in the second commit.
		close(outcome)
		equal(t, "exists", reader.reply().Code, 0)
		equal(t, "timeout", newcomer.lease().Millis, 60_000)
	})
}

func TestWaitingWritesShareACommitAndReadsNeedNone(t *testing.T) {
	simulate(t, embedded.Config{}, func(t *testing.T, s *simulation) {
		a, _ := s.session(day)
		b, _ := s.session(day)
		outcome := s.store.hold()
		a.send(0, createRequest("/first", 0))
		synctest.Wait()
		for xid := 1; xid <= 500; xid++ {
			a.send(xid, createRequest("/a-", zk.FlagSequence))
			b.send(xid, createRequest("/b-", zk.FlagSequence))
		}
		synctest.Wait()
		close(outcome)
		a.reply()
		for xid := int32(1); xid <= 500; xid++ {
			equal(t, "order", [2]int32{a.reply().Xid, b.reply().Xid}, [2]int32{xid, xid})
		}
		a.call(0, opGetChildren, "/", false)
		a.call(nodeExists, createRequest("/first", 0))
		equal(t, "commits", s.store.commits, 2)
	})
}

func TestFailedCommitStopsTheServer(t *testing.T) {
	simulate(t, embedded.Config{}, func(t *testing.T, s *simulation) {
		w, _ := s.session(day)
		acknowledged := w.call(0, createRequest("/kept", 0))
		outcome, failure := s.store.hold(), errors.New("sync failed")
		w.send(1, createRequest("/lost", 0))
		outcome <- failure
		w.wantClosed()
		<-s.Done()
		wantErr(t, s.Err(), failure)
		wantErr(t, s.Close(), failure)

		s.start()
		w = s.dial()
		w.send(connectRequest(acknowledged.Zxid, lease{Millis: 1000}))
		w.lease()
		w.call(0, opExists, "/kept", false)
		w.call(noNode, opExists, "/lost", false)
	})
}

func TestSessionTimeoutIsNegotiated(t *testing.T) {
	simulate(t, embedded.Config{MinSessionTimeout: time.Second, MaxSessionTimeout: time.Minute}, func(t *testing.T, s *simulation) {
		for asked, want := range map[int32]int32{-1: 1000, 0: 1000, 999: 1000, 6000: 6000, 60_001: 60_000} {
			equal(t, fmt.Sprint("asking for ", asked), s.dial().handshake(lease{Millis: asked}).Millis, want)
		}
	})
}

func TestSessionExpiresOneTimeoutAfterItsLastRequest(t *testing.T) {
	simulate(t, embedded.Config{}, func(t *testing.T, s *simulation) {
		owner, granted := s.session(6 * time.Second)
		watcher, _ := s.session(day)
		owner.call(0, createRequest("/e", zk.FlagEphemeral))
		watcher.call(0, opExists, "/e", true)
		for range 10 {
			time.Sleep(5 * time.Second)
			owner.call(0, opPing)
		}
		last := time.Now()
		watcher.wantEvent(int(zk.EventNodeDeleted), "/e")
		equal(t, "expired after", time.Since(last), 6*time.Second)
		owner.wantClosed()

		must(t, s.Close())
		s.start()
		equal(t, "after a restart", s.dial().handshake(granted), lease{})
	})
}

func TestSlowDiskExpiresNoSessionThatPings(t *testing.T) {
	simulate(t, embedded.Config{}, func(t *testing.T, s *simulation) {
		w, _ := s.session(time.Second)
		outcome := s.store.hold()
		w.send(1, createRequest("/e", zk.FlagEphemeral))
		for range 10 {
			time.Sleep(500 * time.Millisecond)
			w.send(-2, opPing)
		}
		close(outcome)
		for range 11 {
			equal(t, "code", w.reply().Code, 0)
		}
		w.call(0, opExists, "/e", false)
	})
}

func TestRestartStartsTimeoutsAfresh(t *testing.T) {
	simulate(t, embedded.Config{}, func(t *testing.T, s *simulation) {
		returning, granted := s.session(6 * time.Second)
		returning.call(0, createRequest("/returning", zk.FlagEphemeral))
		absent, _ := s.session(6 * time.Second)
		absent.call(0, createRequest("/absent", zk.FlagEphemeral))
		must(t, s.Close())
		time.Sleep(day)

		s.start()
		restarted := time.Now()
		time.Sleep(5 * time.Second)
		returning = s.dial()
		equal(t, "resumed", returning.handshake(granted), granted)
		returning.call(0, opExists, "/absent", true)
		returning.wantEvent(int(zk.EventNodeDeleted), "/absent")
		equal(t, "expired after", time.Since(restarted), 6*time.Second)
		returning.call(0, opExists, "/returning", false)
	})
}

func TestWrongPasswordLeavesTheOwnerConnected(t *testing.T) {
	simulate(t, embedded.Config{}, func(t *testing.T, s *simulation) {
		owner, granted := s.session(day)
		granted.Password[15]++
		equal(t, "lease", s.dial().handshake(granted), lease{})
		owner.call(0, opPing)
	})
}

func TestClientThatDoesNotReadIsNotServedFurther(t *testing.T) {
	simulate(t, embedded.Config{}, func(t *testing.T, s *simulation) {
		other, _ := s.session(day)
		other.call(0, opSetData, "/", strings.Repeat("x", 1_000_000), -1)
		w, _ := s.session(day)
		get := jute(string(jute(1, opGetData, "/", false)))
		must(t, w.SetWriteDeadline(time.Now().Add(time.Second)))
		sent := 0
		for ; sent < 20; sent++ {
			if _, err := w.Write(get); err != nil {
				break
			}
		}
		equal(t, "requests taken: five to pass 4 MiB and one that waits", sent, 6)
		other.call(0, opPing)
		for range sent {
			equal(t, "code", w.reply().Code, 0)
		}
	})
}

func TestWatchesAreBounded(t *testing.T) {
	simulate(t, embedded.Config{}, func(_ *testing.T, s *simulation) {
		w, _ := s.session(day)
		long := strings.Repeat("x", 1_000_000)
		const within128MiB = 134
		for i := range within128MiB {
			w.call(noNode, opExists, fmt.Sprint("/", i, long), true)
		}
		w.send(1, opExists, "/"+long, true)
		w.wantClosed()
	})
}

func TestTruncatedRequestsChangeNothing(t *testing.T) {
	simulate(t, embedded.Config{}, func(t *testing.T, s *simulation) {
		w, _ := s.session(day)
		before := w.call(0, opPing).Zxid
		for _, request := range []encoded{
			createRequest("/n", 0),
			jute(opSetData, "/", "data", -1),
			jute(opGetData, "/", true),
			jute(opMulti, opCreate, false, -1, "/n", "", openOnWire, 0, opCheck, false, -1, "/", -1, -1, true, -1),
			jute(opSetWatches, int64(0), 1, "/gone", 0, 0),
			jute(opAuth, 0, "digest", "a:b"),
		} {
			for size := 4; size < len(request); size++ {
				w.call(marshallingError, request[:size])
			}
		}
		w.call(marshallingError, opSetWatches, int64(0), 1<<31-1)
		w.call(marshallingError, opGetData, -2, false)
		equal(t, "zxid", w.call(0, opPing).Zxid, before)

		w.send(1)
		w.wantClosed()
		w = s.dial()
		w.send("not a connect request")
		w.wantClosed()
	})
}

func TestWhatIsNotSupportedIsRefused(t *testing.T) {
	simulate(t, embedded.Config{}, func(_ *testing.T, s *simulation) {
		const opSASL, opAddWatch, opCreateTTL = 102, 106, 21
		w, _ := s.session(day)
		w.call(unimplemented, opSASL, "")
		w.call(unimplemented, opAddWatch, "/", 0)
		w.call(unimplemented, createRequest("/n", zk.FlagContainer))
		w.call(unimplemented, opMulti, opCreate, false, -1, "/n", "", openOnWire, 0, opCreateTTL, false, -1)
		w.call(noNode, opExists, "/n", false)
	})
}

package zktest

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"runtime"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func dial(t *testing.T, addr string) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func send(t *testing.T, conn net.Conn, text string) {
	t.Helper()
	if _, err := io.WriteString(conn, text); err != nil {
		t.Fatal(err)
	}
}

func expect(t *testing.T, conn net.Conn, want string) {
	t.Helper()
	_ = conn.SetReadDeadline(time.Now().Add(time.Minute))
	got := make([]byte, len(want))
	if _, err := io.ReadFull(conn, got); err != nil || string(got) != want {
		t.Fatalf("read %q, %v; want %q", got, err, want)
	}
}

func expectSilence(t *testing.T, conn net.Conn) {
	t.Helper()
	_ = conn.SetReadDeadline(time.Now().Add(50 * time.Millisecond))
	if n, err := conn.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("read %d bytes, %v; want silence", n, err)
	}
}

func expectClosed(t *testing.T, conn net.Conn) {
	t.Helper()
	_ = conn.SetReadDeadline(time.Now().Add(time.Minute))
	if got, err := io.ReadAll(conn); len(got) > 0 || errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("read %q, %v; want a closed connection", got, err)
	}
}

func TestEachServerAnswers(t *testing.T) {
	Each(t, func(t *testing.T, addr string) {
		conn := dial(t, addr)
		send(t, conn, "ruok")
		expect(t, conn, "imok")
	})
}

func TestProxy(t *testing.T) {
	listener, err := net.Listen("tcp", anyLoopbackPort)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = listener.Close() }()
	proxy := NewProxy(t, listener.Addr().String())
	connect := func() (client, server net.Conn) {
		client = dial(t, proxy.Addr())
		server, err := listener.Accept()
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = server.Close() })
		return client, server
	}
	client, server := connect()

	proxy.Stall()
	send(t, client, "request")
	send(t, server, "reply")
	expectSilence(t, server)
	expectSilence(t, client)
	proxy.Restore()
	expect(t, server, "request")
	expect(t, client, "reply")

	proxy.StallReplies()
	send(t, client, "applied")
	expect(t, server, "applied")
	send(t, server, "lost")
	expectSilence(t, client)
	proxy.Cut()
	expectClosed(t, client)
	expectClosed(t, server)

	client, _ = connect()
	expectClosed(t, client)

	proxy.Restore()
	client, server = connect()
	send(t, client, "again")
	expect(t, server, "again")
}

// ending records how a test would have ended.
type ending struct {
	testing.TB
	how chan string
}

func (e ending) Skipf(format string, args ...any)  { e.end("skip: "+format, args...) }
func (e ending) Fatalf(format string, args ...any) { e.end("fail: "+format, args...) }

func (e ending) end(format string, args ...any) {
	e.how <- fmt.Sprintf(format, args...)
	runtime.Goexit()
}

func howItEnds(t *testing.T, test func(testing.TB)) string {
	e := ending{t, make(chan string, 1)}
	go func() {
		defer close(e.how)
		test(e)
	}()
	return <-e.how
}

func TestApacheWithoutJavaIsLeftOutUnlessRequired(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	t.Setenv("GREGOR_TEST_LEFT_OUT", "") // nothing is really left out
	for require, want := range map[string]string{
		"":  "skip: left out: Apache ZooKeeper is not installed",
		"1": "fail: Apache ZooKeeper is not installed, and GREGOR_TEST_REQUIRE_ALL=1 requires it",
	} {
		t.Setenv("GREGOR_TEST_REQUIRE_ALL", require)
		if got := howItEnds(t, func(t testing.TB) { Apache(t) }); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

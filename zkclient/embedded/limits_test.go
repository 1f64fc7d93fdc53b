package embedded_test

import (
	"fmt"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"gregor/zkclient/embedded"
)

func TestSilentConnectionsMakeRoomAndAreDropped(t *testing.T) {
	simulate(t, embedded.Config{}, func(t *testing.T, s *simulation) {
		began := time.Now()
		first, last := s.dial(), wire{}
		for range 1023 {
			last = s.dial()
		}
		healthy, _ := s.session(day)
		first.wantClosed()
		equal(t, "the oldest is closed after", time.Since(began), 0)
		last.wantClosed()
		equal(t, "a silent one is closed after", time.Since(began), 10*time.Second)
		healthy.call(0, opPing)
	})
}

func TestConnectionsAndSessionsAreBounded(t *testing.T) {
	simulate(t, embedded.Config{}, func(t *testing.T, s *simulation) {
		var leases []lease
		for _, timeout := range []time.Duration{2 * day, day} {
			var wires []wire
			for range 4096 {
				w, granted := s.session(timeout)
				wires, leases, timeout = append(wires, w), append(leases, granted), day
			}
			s.dial().wantClosed()
			for _, w := range wires {
				must(t, w.Close())
			}
			synctest.Wait()
		}
		s.session(day)
		equal(t, "the session that would wait longest", s.dial().handshake(leases[0]).ID, 0)
		equal(t, "the next", s.dial().handshake(leases[1]).ID, leases[1].ID)
	})
}

func TestHalfSentFramesAreBoundedAndDropped(t *testing.T) {
	simulate(t, embedded.Config{}, func(t *testing.T, s *simulation) {
		healthy, _ := s.session(day)
		began := time.Now()
		var stalled []wire
		for i := range 161 {
			w, _ := s.session(day)
			_, err := w.Write(jute(maxFrameBytes-i, 1))
			must(t, err)
			stalled = append(stalled, w)
		}
		stalled[0].wantClosed()
		healthy.call(0, opSetData, "/", strings.Repeat("x", 500_000), -1)
		equal(t, "past 160 MiB the largest is closed after", time.Since(began), 0)
		stalled[160].wantClosed()
		equal(t, "the others after", time.Since(began), 10*time.Second)
		healthy.call(0, opPing)
	})
}

func TestWatchesOfAllConnectionsAreBounded(t *testing.T) {
	simulate(t, embedded.Config{}, func(_ *testing.T, s *simulation) {
		long := strings.Repeat("x", 1_000_000)
		watch := func(count int) wire {
			w, _ := s.session(day)
			for i := range count {
				w.call(noNode, opExists, fmt.Sprint("/", i, long), true)
			}
			return w
		}
		greediest := watch(100)
		watch(70)
		greediest.wantClosed()
	})
}

func TestIdentitiesAndACLsAreBounded(t *testing.T) {
	simulate(t, embedded.Config{}, func(_ *testing.T, s *simulation) {
		const invalidACL = -114
		w, _ := s.session(day)
		w.call(authFailed, opAuth, 0, "digest", "u:"+strings.Repeat("x", 511))
		w, _ = s.session(day)
		for i := range 16 {
			w.call(0, opAuth, 0, "digest", fmt.Sprint("u:", i))
		}
		w.call(invalidACL, opSetACL, "/", 5, 1, "auth", "", 2, "auth", "", 3, "auth", "", 4, "auth", "", 5, "auth", "", -1)
		w.call(authFailed, opAuth, 0, "digest", "one:more")
	})
}

// treacherous panics on the read after its handshake.
type treacherous struct {
	net.Conn
	reads int
}

func (c *treacherous) Read(p []byte) (int, error) {
	if c.reads++; c.reads > 1 {
		panic("a bug")
	}
	return c.Conn.Read(p)
}

func TestAPanicCostsOneConnection(t *testing.T) {
	simulate(t, embedded.Config{}, func(t *testing.T, s *simulation) {
		healthy, _ := s.session(day)
		client, server := net.Pipe()
		s.listener <- &treacherous{Conn: server}
		newWire(t, client).send(connectRequest(0, lease{Millis: 30_000}))
		synctest.Wait()
		newWire(t, client).wantClosed()
		healthy.call(0, createRequest("/n", 0))
	})
}

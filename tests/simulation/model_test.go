//go:build synctests

package simulation

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"gregor/tests/internal/probe"
)

// These test the simulation itself: a fault that did nothing would let every seed pass.

func TestASeedFixesItsPlanAndTheDefaultSeedsHaveEveryFault(t *testing.T) {
	missing := map[string]bool{}
	for _, kind := range faultKinds {
		missing[kind.name] = true
	}
	for seed := uint64(1); seed <= defaultSeeds; seed++ {
		first, second := newPlan(seed), newPlan(seed)
		probe.Equal(t, "the plan", fmt.Sprint(first, first.faults), fmt.Sprint(second, second.faults))
		for _, f := range first.faults {
			delete(missing, f.name)
		}
	}
	probe.Equal(t, "the faults that are left out", missing, map[string]bool{})
}

// link is a connection from one host to another.
type link struct {
	*network
	t              *testing.T
	client, server *sockets
	near, far      net.Conn
}

const serverAddress = "10.0.0.2:9092"

func onLink(t *testing.T, test func(link)) {
	synctest.Test(t, func(t *testing.T) {
		n := newNetwork(time.Millisecond, rand.New(rand.NewPCG(1, 1)))
		l := link{network: n, t: t, client: n.open(netip.MustParseAddr("10.0.0.1")), server: n.open(netip.MustParseAddrPort(serverAddress).Addr())}
		listener, err := l.server.listen("tcp", serverAddress)
		probe.Must(t, err)
		l.near, err = l.client.dial(t.Context(), "tcp", serverAddress)
		probe.Must(t, err)
		l.far, err = listener.Accept()
		probe.Must(t, err)
		test(l)
	})
}

func (l link) outbound(from, _ host) bool { return from == l.client.host }

func (l link) say(c net.Conn, text string) {
	_, err := io.WriteString(c, text)
	probe.Must(l.t, err)
}

// expect reads for a second, which must bring this text and then this error.
func (l link) expect(c net.Conn, text string, want error) {
	l.t.Helper()
	probe.Must(l.t, c.SetReadDeadline(time.Now().Add(time.Second)))
	if got, err := io.ReadAll(c); string(got) != text || !errors.Is(err, want) {
		l.t.Errorf("read %q and %v, want %q and %v", got, err, text, want)
	}
}

func TestACutHoldsPacketsBackInOneDirectionUntilItEnds(t *testing.T) {
	onLink(t, func(l link) {
		lift := l.impose(trouble{covers: l.outbound, cut: true})
		l.say(l.near, "request")
		l.say(l.far, "news")
		l.expect(l.near, "news", os.ErrDeadlineExceeded)
		probe.Must(t, l.near.Close())
		l.expect(l.far, "", os.ErrDeadlineExceeded)
		lift()
		l.expect(l.far, "request", nil)
	})
}

func TestALostReplyFollowsARequestThatArrives(t *testing.T) {
	onLink(t, func(l link) {
		l.impose(trouble{covers: l.outbound, losesReply: func([]byte, *rand.Rand) bool { return true }})
		l.say(l.near, "request")
		l.expect(l.far, "request", os.ErrDeadlineExceeded)
		l.say(l.far, "reply")
		l.expect(l.near, "", syscall.ECONNRESET)
	})
}

func TestPeersHearOfAKillAtOnceAndOfAPowerCutOnlyAfterIt(t *testing.T) {
	onLink(t, func(l link) {
		l.server.end(false)
		l.expect(l.near, "", nil)
		if _, err := l.client.dial(l.t.Context(), "tcp", serverAddress); !errors.Is(err, syscall.ECONNREFUSED) {
			t.Errorf("a dial got %v", err)
		}
	})
	onLink(t, func(l link) {
		l.server.end(true)
		l.say(l.near, "request")
		l.expect(l.near, "", os.ErrDeadlineExceeded)
		l.open(l.server.host)
		l.expect(l.near, "", syscall.ECONNRESET)
	})
}

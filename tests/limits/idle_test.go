package limits_test

import (
	"crypto/tls"
	"net"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"gregor/broker/security/securitytest"
	"gregor/tests/internal/probe"
)

const idleConnections = 10_000

func TestIdleConnectionsAreCheap(t *testing.T) {
	var files syscall.Rlimit
	if probe.Must(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files)); files.Cur < 16_384 {
		t.Skipf("a limit of %d open files is too low", files.Cur)
	}
	if ranWithoutRace(t) {
		return
	}
	t.Run("plaintext", func(t *testing.T) {
		p := startProcess(t, "PLAINTEXT", nil)
		holdIdle(t, p, 200*megabyte, func(conn net.Conn) net.Conn { return conn })
	})
	t.Run("TLS", func(t *testing.T) {
		authority := securitytest.NewAuthority(t, "authority")
		settings := authority.Settings("broker")
		settings["security.inter.broker.protocol"] = "SSL"
		config := authority.Client(nil)
		config.ServerName, config.CurvePreferences = "localhost", []tls.CurveID{tls.X25519}
		config.ClientSessionCache = tls.NewLRUClientSessionCache(1) // to spare this side the checking of certificates
		holdIdle(t, startProcess(t, "SSL", settings), 300*megabyte, func(conn net.Conn) net.Conn { return tls.Client(conn, config) })
	})
}

// holdIdle opens connections that make a client's first two requests and then stay quiet.
func holdIdle(t *testing.T, p *process, most int, secure func(net.Conn) net.Conn) {
	greetings := [][]byte{frameOf(0, kmsg.NewPtrApiVersionsRequest()), frameOf(probe.MetadataVersion, probe.MetadataRequest())}
	before := p.peakMemory(t)
	var clients errgroup.Group
	clients.SetLimit(8)
	for range idleConnections {
		clients.Go(func() error {
			raw, err := p.dialSmall()
			if err != nil {
				return err
			}
			t.Cleanup(func() { _ = raw.Close() })
			conn := secure(raw)
			for _, frame := range greetings {
				if _, err := exchange(conn, frame); err != nil {
					return err
				}
			}
			return nil
		})
	}
	probe.Must(t, clients.Wait())
	cost := p.peakMemory(t) - before
	if t.Logf("%d connections cost %d MB, on top of %d MB", idleConnections, cost/megabyte, before/megabyte); cost > most {
		t.Errorf("that is over %d MB", most/megabyte)
	}
}

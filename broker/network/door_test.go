package network

import (
	"context"
	"crypto/tls"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

var outside = Listener{Name: "OUTSIDE"}

func withTwoListeners(overrides ...string) []string {
	return append(overrides, "listeners=PLAINTEXT://localhost:1,OUTSIDE://localhost:2", "listener.security.protocol.map=PLAINTEXT:PLAINTEXT,OUTSIDE:PLAINTEXT")
}

func TestConnectionsPastACountAreRefusedUntilOneLeaves(t *testing.T) {
	for _, setting := range []string{"max.connections", "listener.name.OUTSIDE.max.connections", "max.connections.per.ip", "max.connections.per.ip.overrides"} {
		synctest.Test(t, func(t *testing.T) {
			value := "=2"
			if setting == "max.connections.per.ip.overrides" {
				value = "=10.0.0.1:2"
			}
			server := startServer(t, checksummer, withTwoListeners(setting+value)...)
			first := server.dialFrom("10.0.0.1", outside)
			timed(t, server.dialFrom("10.0.0.1", outside), 0)
			server.expectEnd(server.dialFrom("10.0.0.1", outside), 0, "("+setting+")")
			if setting != "max.connections" {
				timed(t, server.dialFrom("10.0.0.2", Listener{Name: "PLAINTEXT"}), 0)
			}
			_ = first.Close()
			synctest.Wait()
			timed(t, server.dialFrom("10.0.0.1", outside), 0)
		})
	}
}

func TestConnectionsPastTheRateWaitBrieflyOrAreRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := startServer(t, checksummer, withTwoListeners("max.connection.creation.rate=10")...)
		var last net.Conn
		for range 20 {
			last = server.dialFrom("10.0.0.1", outside)
		}
		server.expectEnd(server.dialFrom("10.0.0.1", outside), 0, "max.connection.creation.rate")
		if took := timed(t, last, 0); took != time.Second {
			t.Errorf("the twentieth waited %v", took)
		}
	})
}

func TestAFullBrokerStillHasRoomForOtherBrokers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := startServer(t, func(ctx context.Context, c *Conn) error {
			if err := c.Await(); err != nil {
				return err
			}
			if c.Next(); c.ClientHost() == "10.0.0.2" {
				c.TrustAsBroker()
			}
			return checksummer(ctx, c)
		}, "max.connections=1")
		server.limits.BrokerConnections = 2
		server.dial()
		client, impostor := server.dial(), server.dial()
		send(client, produceFrame(0, 0))
		server.expectEnd(client, 0, "max.connections")
		shutdown := frameOf(&kmsg.ControlledShutdownRequest{Version: 3})
		send(impostor, shutdown)
		server.expectEnd(impostor, candidacy, "max.connections")

		// Silent candidates cannot keep a broker out.
		oldest := server.dial()
		server.dial()
		broker := server.dialFrom("10.0.0.2", Listener{Name: "PLAINTEXT"})
		server.expectEnd(oldest, 0, "max.connections")
		send(broker, shutdown)
		time.Sleep(time.Minute)
		timed(t, broker, 0)
	})
}

func TestAuthenticationMustBeSmallAndPrompt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := startServer(t, checksummer)
		sasl, secured := Listener{SASL: true}, Listener{TLS: &tls.Config{}}

		began := time.Now()
		_, _ = server.dialFrom("10.0.0.1", secured).Read(make([]byte, 1))
		if synctest.Wait(); time.Since(began) != 10*time.Second || server.logged("") > 0 {
			t.Errorf("a silent connection was closed after %v, with %d lines in the log", time.Since(began), server.logged(""))
		}
		halfHello := server.dialFrom("10.0.0.1", secured)
		send(halfHello, []byte{0x16, 3, 1})
		server.expectEnd(halfHello, 10*time.Second, "connections.max.authentication.ms")

		chatty := server.dialFrom("10.0.0.1", sasl)
		time.Sleep(9 * time.Second)
		timed(t, chatty, 0)
		server.expectEnd(chatty, time.Second, "connections.max.authentication.ms")

		large := server.dialFrom("10.0.0.1", sasl)
		send(large, produceFrame(20_000, 0))
		server.expectEnd(large, 0, "sasl.server.max.receive.size")
	})
}

func TestOtherProtocolsAreClosedAtOnceAndNamedDespiteAFlood(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := startServer(t, checksummer)
		get, hello := []byte("GET / HTTP/1.1\r\n"), []byte{0x16, 3, 1, 2, 0, 1, 0, 1}
		for range 100 {
			send(server.dial(), get)
		}
		if lines := server.logged("speaks HTTP to listener PLAINTEXT"); lines != 20 {
			t.Errorf("the log has %d lines", lines)
		}
		login, secured := Listener{Name: "LOGIN", SASL: true}, Listener{Name: "SSL", TLS: &tls.Config{}}
		for want, c := range map[string]struct {
			listener Listener
			greeting []byte
		}{
			"TLS to listener OUTSIDE": {outside, hello}, "TLS to listener LOGIN": {login, hello},
			"HTTP to listener SSL": {secured, get}, "plaintext to listener SSL": {secured, produceFrame(0, 0)},
		} {
			conn := server.dialFrom("10.0.0.1", c.listener)
			send(conn, c.greeting)
			server.expectEnd(conn, 0, want)
		}
	})
}

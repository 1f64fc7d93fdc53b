package network

import (
	"bytes"
	"crypto/rand"
	"crypto/tls"
	"io"
	"net"
	"testing"

	"golang.org/x/sync/errgroup"

	"gregor/broker/security/securitytest"
)

type writeCounter struct {
	net.Conn
	writes int
}

func (c *writeCounter) Write(b []byte) (int, error) {
	c.writes++
	return c.Conn.Write(b)
}

func TestTLSRecordsShareAWrite(t *testing.T) {
	t.Parallel()
	ca := securitytest.NewAuthority(t, "ca")
	id := ca.Issue("broker")
	near, far := net.Pipe()
	defer near.Close()
	counter := &writeCounter{Conn: near}
	socket := &batchingSocket{Conn: counter}
	server := tls.Server(socket, &tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{id.Certificate().Raw}, PrivateKey: id.Key}}, DynamicRecordSizingDisabled: true,
	})
	config := ca.Client(nil)
	config.ServerName = "localhost"
	response := make([]byte, 3*batchBytes+1)
	_, _ = rand.Read(response)
	received := make([]byte, len(response))
	var client errgroup.Group
	client.Go(func() error {
		defer far.Close()
		_, err := io.ReadFull(tls.Client(far, config), received)
		return err
	})
	if err := server.Handshake(); err != nil {
		t.Fatal(err)
	}

	counter.writes = 0
	out := batchingWriter{server, socket}
	if n, err := out.Write(response); n != len(response) || err != nil || counter.writes != 4 {
		t.Errorf("sent %d bytes in %d writes (%v), want %d in 4", n, counter.writes, err, len(response))
	}
	if err := client.Wait(); err != nil || !bytes.Equal(received, response) {
		t.Errorf("the response did not arrive as it was: %v", err)
	}
	if _, err := out.Write(response); err == nil {
		t.Error("a write to a client that has gone succeeded")
	}
}

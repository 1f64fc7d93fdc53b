package limits_test

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/tests/internal/probe"
)

func frameOf(version int16, request kmsg.Request) []byte {
	request.SetVersion(version)
	return kmsg.NewRequestFormatter().AppendRequest(nil, request, 1)
}

// dialSmall connects with small buffers, so that what the broker does not take is not piled up on this side.
func (p *process) dialSmall() (net.Conn, error) {
	conn, err := net.DialTimeout("tcp", p.addr, probe.Patience)
	if err != nil {
		return nil, err
	}
	tcp := conn.(*net.TCPConn)
	return conn, errors.Join(tcp.SetWriteBuffer(128<<10), tcp.SetReadBuffer(128<<10), tcp.SetLinger(0))
}

// crowd opens connections that each behave in some way, and stay open until the test ends.
func (p *process) crowd(t *testing.T, size int, behave func(net.Conn)) {
	var members sync.WaitGroup
	t.Cleanup(members.Wait)
	for range size {
		conn, err := p.dialSmall()
		probe.Must(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		members.Go(func() { behave(conn) })
	}
}

// growUntilLogged adds to a crowd until the log has text after from. The log omits lines past its rate, so
// one wave of cut-offs may leave no trace after an earlier scenario's, and a crowd may just fit in its budget.
func (p *process) growUntilLogged(t *testing.T, behave func(net.Conn), from int, text string) {
	t.Helper()
	grown := time.Now()
	probe.Eventually(t, "the log says "+text, func() bool {
		if time.Since(grown) > 3*time.Second {
			grown = time.Now()
			p.crowd(t, 20, behave)
		}
		return strings.Contains(p.log(t)[from:], text)
	})
}

// sending is the behaviour of a client that sends data and then does nothing.
func sending(data []byte) func(net.Conn) {
	return func(conn net.Conn) { _, _ = conn.Write(data) }
}

// exchange sends a frame and reads the whole response. It returns the start of that, after its size.
func exchange(conn net.Conn, frame []byte) ([]byte, error) {
	_ = conn.SetDeadline(time.Now().Add(2 * probe.Patience))
	if _, err := conn.Write(frame); err != nil {
		return nil, err
	}
	var size uint32
	if err := binary.Read(conn, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	start := make([]byte, min(size, 1000))
	if _, err := io.ReadFull(conn, start); err != nil {
		return nil, err
	}
	_, err := io.CopyN(io.Discard, conn, int64(size)-int64(len(start)))
	return start, err
}

// outcome is exchange on a new connection. It returns nil if the broker hangs up.
func (p *process) outcome(t *testing.T, what string, frame []byte) []byte {
	conn, err := p.dialSmall()
	if err != nil {
		t.Error(err)
		return nil
	}
	defer conn.Close()
	response, err := exchange(conn, frame)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("%s was neither answered nor refused", what)
	}
	return response
}

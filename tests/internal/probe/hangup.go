package probe

import (
	"errors"
	"io"
	"net"
	"syscall"
	"time"
)

// Answered is Receive where the broker may hang up instead. It fills in call.Response.
func (c *Conn) Answered(call Call) bool {
	c.t.Helper()
	socket, first := c.socket, make([]byte, 1)
	Must(c.t, socket.SetReadDeadline(time.Now().Add(Patience)))
	_, err := io.ReadFull(socket, first)
	if errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) {
		return false
	}
	Must(c.t, err)
	c.socket = &unread{socket, first}
	defer func() { c.socket = socket }()
	c.Receive(call)
	return true
}

// unread is a socket with bytes put back.
type unread struct {
	net.Conn
	bytes []byte
}

func (u *unread) Read(p []byte) (int, error) {
	if len(u.bytes) == 0 {
		return u.Conn.Read(p)
	}
	n := copy(p, u.bytes)
	u.bytes = u.bytes[n:]
	return n, nil
}

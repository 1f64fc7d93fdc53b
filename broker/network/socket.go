package network

import (
	"net"

	"golang.org/x/sys/unix"
)

// unsentShare is the part of the broker's memory that one socket may hold unsent.
const unsentShare = 4096

// tune sets a socket's buffers. A size that the system refuses leaves its own in place.
func (s *Server) tune(tcp *net.TCPConn) {
	if n := s.limits.SocketSendBufferBytes; n > 0 {
		_ = tcp.SetWriteBuffer(n)
	}
	if n := s.limits.SocketReceiveBufferBytes; n > 0 {
		_ = tcp.SetReadBuffer(n)
	}
	// The system would take megabytes for a client that does not read, and a cgroup counts
	// them. Unlike a small send buffer, this leaves the bytes in flight on a long link alone.
	if raw, err := tcp.SyscallConn(); err == nil && s.limits.MemoryBytes > 0 {
		unsent := min(max(s.limits.MemoryBytes/unsentShare, 64<<10), 1<<30)
		_ = raw.Control(func(fd uintptr) {
			_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, int(unsent))
		})
	}
}

// wasReset reports, without reading, that nothing can pass over conn any more. A client
// that has only finished sending is not that: its requests are still to be served.
func wasReset(conn net.Conn) (reset bool) {
	tcp, ok := conn.(*net.TCPConn)
	if !ok {
		return false
	}
	if raw, err := tcp.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			polled := []unix.PollFd{{Fd: int32(fd)}}
			_, _ = unix.Poll(polled, 0) // a failure reports no events
			reset = polled[0].Revents&unix.POLLERR != 0
		})
	}
	return reset
}

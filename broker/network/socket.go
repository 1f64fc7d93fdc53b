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
		_ = raw.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, int(unsent)) })
	}
}

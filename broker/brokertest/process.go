package brokertest

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"

	"github.com/sirupsen/logrus"

	"gregor/broker"
	"gregor/storage/vfs"
)

var errCrashed = errors.New("the broker has crashed")

// process is one life of a broker. Like an operating system, it stands between
// the broker and the world, so that it can part them at any moment.
type process struct {
	*broker.Broker
	id      int32
	network *network
	fs      vfs.FS // nil for the real one
	logger  *logrus.Logger

	outgoing, listeners, incoming sockets
	dead                          atomic.Bool
}

// silence ends the broker's logging and the connections that it has made.
func (p *process) silence() {
	p.logger.SetLevel(logrus.PanicLevel)
	p.outgoing.close()
}

// kill takes the disk last, so that nobody hears of its errors.
func (p *process) kill() {
	p.listeners.close()
	p.incoming.close()
	p.dead.Store(true)
	p.Abort()
}

func (p *process) dial(ctx context.Context, network, address string) (net.Conn, error) {
	return p.network.connect(p.id, address, func() (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return conn, p.outgoing.add(conn)
	})
}

func (p *process) listen(network, address string) (net.Listener, error) {
	bound, err := net.Listen(network, address)
	if err != nil {
		return nil, err
	}
	p.network.announce(p.id, bound.Addr().String())
	return listener{bound, p}, p.listeners.add(bound)
}

type listener struct {
	net.Listener
	owner *process
}

func (l listener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return conn, l.owner.incoming.add(conn)
}

// sockets are closed together, and so is any that is added afterwards.
type sockets struct {
	mu     sync.Mutex
	all    []io.Closer
	closed bool
}

func (s *sockets) add(socket io.Closer) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		reset(socket)
		return errCrashed
	}
	s.all = append(s.all, socket)
	return nil
}

func (s *sockets) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, socket := range s.all {
		reset(socket)
	}
	s.all, s.closed = nil, true
}

// reset ignores errors, since the broker has closed many of its sockets already.
func reset(socket io.Closer) {
	if conn, ok := socket.(*net.TCPConn); ok {
		_ = conn.SetLinger(0)
	}
	_ = socket.Close()
}

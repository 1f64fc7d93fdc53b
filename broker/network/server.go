// Package network accepts connections and turns their bytes into request
// frames. Each connection has one goroutine, which both reads its requests and
// handles them.
//
// The door bounds connections. Three budgets bound their memory: for frames, for
// what those decode to, and for responses. A connection that stalls while it
// holds memory that others wait for is cut off. See docs/limits.md.
package network

import (
	"context"
	"crypto/tls"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"

	"gregor/conf"
)

const (
	// acceptRetryDelay follows a failed accept, which usually means that descriptors ran out.
	acceptRetryDelay = 100 * time.Millisecond
	// closeGrace is how long a client gets to take its last responses when the server closes.
	closeGrace = 2 * time.Second
)

// Handler serves a connection until it fails or ctx ends, and returns why.
type Handler func(ctx context.Context, conn *Conn) error

// Server runs a Handler on every connection of its listeners.
type Server struct {
	limits        *conf.NetworkLimits
	maxLoginBytes int
	handler       Handler
	warnings      warnings
	door          *door

	frames, decoded, responses *budget
	// unreservedResponses counts the bytes of responses that are built and wait for room in their budget.
	unreservedResponses atomic.Int64
	// bytesAside counts the bytes of frames that have arrived and wait for room in theirs.
	bytesAside atomic.Int64

	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
}

// NewServer returns a server with no listeners yet.
func NewServer(settings *conf.Broker, handler Handler, logger logrus.FieldLogger) *Server {
	s := &Server{
		limits: &settings.NetworkLimits, maxLoginBytes: int(settings.SASL.MaxReceiveBytes), handler: handler, door: newDoor(settings, logger),
		warnings:  warnings{logger: logger, byKind: map[string]*allowance{}},
		frames:    newBudget("queued.max.request.bytes", settings.QueuedMaxRequestBytes),
		decoded:   newBudget("queued.max.decoded.bytes", settings.QueuedMaxDecodedBytes),
		responses: newBudget("queued.max.response.bytes", settings.QueuedMaxResponseBytes),
	}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	return s
}

// Listener is a bound address, and how its clients are received.
type Listener struct {
	net.Listener
	Name string
	// TLS is nil for plain text.
	TLS *tls.Config
	// SASL says that connections begin in the stage Authenticating.
	SASL bool
}

// Serve accepts connections from listener in the background, and closes it when the server closes.
func (s *Server) Serve(listener Listener) {
	s.running.Go(func() {
		<-s.ctx.Done()
		_ = listener.Close()
	})
	s.running.Go(func() {
		for s.ctx.Err() == nil {
			conn, err := listener.Accept()
			if err == nil {
				s.receive(listener, conn)
				continue
			}
			if s.ctx.Err() == nil {
				s.warnings.warn(nil, "Cannot accept a connection", err)
			}
			select {
			case <-s.ctx.Done():
			case <-time.After(acceptRetryDelay):
			}
		}
	})
}

// receive serves a new connection in the background, or refuses it.
func (s *Server) receive(listener Listener, raw net.Conn) {
	conn := newConn(s, listener, raw)
	if err := s.door.enter(conn); err != nil {
		conn.Warn("Refused a connection", err)
		conn.fail(err)
		return
	}
	s.running.Go(func() { s.serve(conn) })
}

func (s *Server) serve(conn *Conn) {
	defer conn.close()
	raw := conn.raw
	if tcp, ok := raw.(*net.TCPConn); ok {
		// franz-go takes an orderly close before its first answer for a lack of TLS or SASL, and
		// fails its records. So the broker's crash resets a connection, and its stop resets one that is new.
		_ = tcp.SetLinger(0)
		defer func() {
			if conn.used || s.ctx.Err() == nil && conn.seat.refusal == nil {
				_ = tcp.SetLinger(-1)
			}
		}()
		s.tune(tcp)
	}
	defer context.AfterFunc(s.ctx, func() {
		_ = raw.SetReadDeadline(time.Now())
		_ = raw.SetWriteDeadline(time.Now().Add(closeGrace))
	})()
	if conn.seat.delay > 0 {
		select {
		case <-time.After(conn.seat.delay):
		case <-s.ctx.Done():
		}
	}
	err := conn.handshake()
	if err == nil {
		err = s.handler(conn.ctx, conn)
	}
	if conn.ctx.Err() != nil {
		err = context.Cause(conn.ctx)
	}
	// Health checks and other brokers' failure detectors connect and say nothing.
	if s.ctx.Err() == nil && !isHangUp(err) && (conn.heard || conn.seat.refusal != nil) {
		conn.Warn("Closed a connection", err)
	}
}

// Close stops accepting and reading, lets each connection answer what it has read, and waits for them all.
func (s *Server) Close() {
	s.cancel()
	s.running.Wait()
}

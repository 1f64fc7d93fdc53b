// Package network accepts connections and turns their bytes into request
// frames, under one memory budget. Each connection has one goroutine, which
// both reads its requests and handles them.
package network

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/sirupsen/logrus"
	"golang.org/x/time/rate"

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
	settings *conf.Broker
	handler  Handler
	logger   logrus.FieldLogger
	budget   *budget
	// warnings keeps misbehaving clients from flooding the log.
	warnings *rate.Limiter

	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
}

// NewServer returns a server with no listeners yet.
func NewServer(settings *conf.Broker, handler Handler, logger logrus.FieldLogger) *Server {
	s := &Server{
		settings: settings, handler: handler, logger: logger,
		budget:   newBudget(settings.QueuedMaxRequestBytes),
		warnings: rate.NewLimiter(1, 20),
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
				s.running.Go(func() { s.serveConn(listener, conn) })
				continue
			}
			if s.ctx.Err() == nil && s.warnings.Allow() {
				s.logger.WithError(err).Warn("Cannot accept a connection")
			}
			select {
			case <-s.ctx.Done():
			case <-time.After(acceptRetryDelay):
			}
		}
	})
}

func (s *Server) serveConn(listener Listener, raw net.Conn) {
	defer raw.Close()
	conn := newConn(s, listener, raw)
	defer conn.shrink()
	defer conn.hangUp.close()
	if tcp, ok := raw.(*net.TCPConn); ok {
		// franz-go takes an orderly close before its first answer for a lack of TLS or SASL, and
		// fails its records. So the broker's crash resets a connection, and its stop resets one that is new.
		_ = tcp.SetLinger(0)
		defer func() {
			if conn.used || s.ctx.Err() == nil {
				_ = tcp.SetLinger(-1)
			}
		}()
		// A size that the system refuses leaves its own in place.
		if n := s.settings.SocketSendBufferBytes; n > 0 {
			_ = tcp.SetWriteBuffer(n)
		}
		if n := s.settings.SocketReceiveBufferBytes; n > 0 {
			_ = tcp.SetReadBuffer(n)
		}
	}
	defer context.AfterFunc(s.ctx, func() {
		_ = raw.SetReadDeadline(time.Now())
		_ = raw.SetWriteDeadline(time.Now().Add(closeGrace))
	})()
	err := conn.handshake()
	if err == nil {
		err = s.handler(s.ctx, conn)
	}
	if s.ctx.Err() == nil && !isHangUp(err) && s.warnings.Allow() {
		s.logger.WithField("client", raw.RemoteAddr().String()).WithError(err).Warn("Closed a connection")
	}
}

// isHangUp reports the ordinary ends of a connection.
func isHangUp(err error) bool {
	for _, ordinary := range []error{io.EOF, io.ErrClosedPipe, syscall.ECONNRESET, syscall.EPIPE, os.ErrDeadlineExceeded} {
		if errors.Is(err, ordinary) {
			return true
		}
	}
	return false
}

// Close stops accepting and reading, lets each connection answer what it has read, and waits for them all.
func (s *Server) Close() {
	s.cancel()
	s.running.Wait()
}

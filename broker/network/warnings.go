package network

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"syscall"

	"github.com/sirupsen/logrus"
	"golang.org/x/time/rate"

	"gregor/protocol"
)

// warnings keeps misbehaving clients from flooding the log. Each limit and each
// foreign protocol has its own allowance, so that a flood of one hides no other.
type warnings struct {
	logger logrus.FieldLogger
	mu     sync.Mutex
	byKind map[string]*allowance
}

type allowance struct {
	*rate.Limiter
	omitted int
}

func (w *warnings) warn(client net.Addr, message string, err error) {
	var kind string
	if limit, ok := errors.AsType[*protocol.LimitError](err); ok {
		kind = limit.Setting
	} else if foreign, ok := errors.AsType[foreignError](err); ok {
		kind = string(foreign)
	}
	omitted, allowed := w.allow(kind)
	if !allowed {
		return
	}
	entry := w.logger.WithError(err)
	if client != nil {
		entry = entry.WithField("client", client.String())
	}
	if omitted > 0 {
		entry = entry.WithField("omitted", omitted)
	}
	entry.Warn(message)
}

// allow also returns how many warnings of this kind were left out since the last.
func (w *warnings) allow(kind string) (omitted int, allowed bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	a := w.byKind[kind]
	if a == nil {
		a = &allowance{Limiter: rate.NewLimiter(1, 20)}
		w.byKind[kind] = a
	}
	if !a.Allow() {
		a.omitted++
		return 0, false
	}
	omitted, a.omitted = a.omitted, 0
	return omitted, true
}

// Warn logs something that the client did, unless the log has had too much of its kind lately.
func (c *Conn) Warn(message string, err error) {
	c.server.warnings.warn(c.raw.RemoteAddr(), message, err)
}

// isHangUp reports the ordinary ends of a connection.
func isHangUp(err error) bool {
	if _, refused := errors.AsType[*protocol.LimitError](err); refused {
		return false
	}
	for _, ordinary := range []error{io.EOF, io.ErrClosedPipe, net.ErrClosed, syscall.ECONNRESET, syscall.EPIPE, os.ErrDeadlineExceeded} {
		if errors.Is(err, ordinary) {
			return true
		}
	}
	return false
}

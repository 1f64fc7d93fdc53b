package embedded

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"runtime/debug"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
)

// errRefused marks an end of a connection that is worth a warning.
var errRefused = errors.New("client refused")

type connState int

const (
	serving   connState = iota
	finishing           // takes no more requests, and closes once its output is written
	closed
)

// conn is one client connection, with a goroutine each for read and write.
// Those two take the server's lock; the other methods need it held unless they
// say otherwise.
type conn struct {
	server *Server
	socket net.Conn

	state      connState
	session    *session // nil until the connect request, and again at the end
	watches    map[watch]struct{}
	watchBytes int
	who        identity
	number     int64 // in the order of arrival
	frameBytes int64 // of the frame that is being read
	held       int64 // what account last counted

	// Output is queued, then released by a commit, then written. Each count is
	// of all bytes so far; output holds those that the writer has yet to take.
	output                    []byte
	queued, released, written int64
	changed                   *sync.Cond // state, released or written has changed
}

func newConn(s *Server, socket net.Conn) *conn {
	c := &conn{server: s, socket: socket, watches: map[watch]struct{}{}, changed: sync.NewCond(&s.mu)}
	if peer, ok := socket.RemoteAddr().(*net.TCPAddr); ok {
		c.who.address = peer.AddrPort().Addr().Unmap()
	}
	return c
}

func (c *conn) log() logrus.FieldLogger {
	return c.server.cfg.Logger.WithField("client", c.socket.RemoteAddr().String())
}

func (c *conn) read() {
	err := c.readFrames()
	c.server.mu.Lock()
	defer c.server.mu.Unlock()
	if errors.Is(err, errRefused) {
		c.refuse(err)
	} else {
		c.finish() // The client left, or its work is done.
	}
}

// readFrames runs without the lock until the connection ends.
func (c *conn) readFrames() (err error) {
	// The tree is whole: transact undoes a write that panics.
	defer func() {
		if cause := recover(); cause != nil {
			c.log().Errorf("A request made the embedded ZooKeeper panic: %v\n%s", cause, debug.Stack())
			err = errRefused
		}
	}()
	_ = c.socket.SetReadDeadline(time.Now().Add(clientTimeout))
	r := bufio.NewReader(c.socket)
	var prefix [4]byte
	for first := true; ; first = false {
		if _, err := io.ReadFull(r, prefix[:]); err != nil {
			return err
		}
		if first && c.answerCommand(string(prefix[:])) {
			return nil
		}
		size := int64(binary.BigEndian.Uint32(prefix[:]))
		if limit, fits := c.expect(size); !fits {
			return fmt.Errorf("%w: it announced a message of %d bytes (%q), and the limit is %d", errRefused, size, prefix, limit)
		}
		if !first {
			_ = c.socket.SetReadDeadline(time.Now().Add(clientTimeout))
		}
		var frame bytes.Buffer
		if _, err := io.CopyN(&frame, r, size); err != nil {
			return err
		}
		_ = c.socket.SetReadDeadline(time.Time{}) // Between frames the session's timeout applies.
		more, err := c.handle(frame.Bytes())
		if err != nil {
			return fmt.Errorf("%w: %w", errRefused, err)
		}
		if !more {
			return nil
		}
	}
}

// expect takes the lock, and counts a frame that has been announced if it is within the limit.
func (c *conn) expect(size int64) (limit int64, fits bool) {
	c.server.mu.Lock()
	defer c.server.mu.Unlock()
	if limit = c.allowance(maxFrameBytes); size > limit {
		return limit, false
	}
	c.frameBytes = size
	c.account()
	c.server.shed()
	return limit, true
}

// handle takes the lock, serves one frame, and reports whether to read another.
func (c *conn) handle(frame []byte) (more bool, err error) {
	c.server.mu.Lock()
	defer c.server.mu.Unlock()
	for c.state == serving && c.queued-c.written > c.allowance(maxQueuedBytes) {
		c.changed.Wait()
	}
	switch {
	case c.state != serving:
		return false, nil
	case c.session == nil:
		err = c.connect(&decoder{buf: frame})
	default:
		err = c.request(&decoder{buf: frame})
	}
	c.frameBytes = 0
	c.account()
	c.server.shed()
	return c.state == serving, err
}

// answerCommand takes the lock and serves a four-letter word, if it is one.
func (c *conn) answerCommand(word string) bool {
	s := c.server
	s.mu.Lock()
	defer s.mu.Unlock()
	switch word {
	case "ruok":
		c.queue([]byte("imok"))
	case "srvr":
		c.queue(fmt.Appendf(nil, "Zookeeper version: gregor-embedded\nConnections: %d\nZxid: %#x\nMode: standalone\nNode count: %d\n",
			len(s.conns), s.tree.zxid, len(s.tree.nodes)))
	default:
		return false
	}
	return true
}

// send queues one frame made of parts.
func (c *conn) send(parts ...[]byte) {
	size := 0
	for _, part := range parts {
		size += len(part)
	}
	c.queue(binary.BigEndian.AppendUint32(nil, uint32(size)))
	for _, part := range parts {
		c.queue(part)
	}
}

// queue holds b back until all changes made so far are in the store.
func (c *conn) queue(b []byte) {
	c.output = append(c.output, b...)
	c.queued += int64(len(b))
	c.account()
	c.server.pending.output[c] = c.queued
	c.server.work.Signal()
}

func (c *conn) release(queued int64) {
	c.released = queued
	c.changed.Broadcast()
}

func (c *conn) write() {
	mu := &c.server.mu
	mu.Lock()
	defer mu.Unlock()
	defer c.abort()
	for c.state == serving || (c.state == finishing && c.written < c.queued) {
		ready := c.output[:c.released-c.written]
		if len(ready) == 0 {
			c.changed.Wait()
			continue
		}
		if c.output = c.output[len(ready):]; len(c.output) == 0 {
			c.output = nil // An idle connection keeps no buffer.
		}
		mu.Unlock()
		_, err := c.socket.Write(ready)
		mu.Lock()
		if err != nil {
			return
		}
		c.written += int64(len(ready))
		c.account()
		c.changed.Broadcast()
	}
}

// finish parts the connection from its session, which lives on unless it was only a stranger's,
// and closes it once the output queued so far is written.
func (c *conn) finish() {
	if c.state != serving {
		return
	}
	c.state = finishing
	for w := range c.watches {
		c.unwatch(w)
	}
	if left := c.session; left != nil {
		left.conn, c.session = nil, nil
		if !left.admitted {
			c.server.endSession(left)
		}
	}
	_ = c.socket.SetWriteDeadline(time.Now().Add(clientTimeout))
	c.changed.Broadcast()
}

// abort closes the connection at once.
func (c *conn) abort() {
	c.finish()
	c.state = closed
	_ = c.socket.Close()
	delete(c.server.conns, c)
	delete(c.server.strangers, c)
	c.account()
	c.changed.Broadcast()
}

func (c *conn) refuse(cause error) {
	if s := c.server; time.Since(s.warned) >= warningInterval {
		s.warned = time.Now()
		c.log().WithError(cause).Warn("The embedded ZooKeeper closed a connection")
	}
	c.abort()
}

package zkclient

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"time"
)

// The reply to a handshake is a length and then: protocol version (4 bytes),
// timeout (4), session id (8), password (4+16) and an optional read-only flag.
const (
	lengthBytes      = 4
	minGreetingBytes = 36
	maxGreetingBytes = 37
)

const (
	opcodeAuth       = 100
	opcodeSetWatches = 101

	// The reply to an auth request is a length and then: this xid (4 bytes), a zxid (8) and an error code (4).
	authXid        = -4
	authReplyBytes = 16
)

// Ways in which something that accepts connections fails the handshake.
var (
	errSilent  = errors.New("it accepts connections but does not reply")
	errHungUp  = errors.New("it accepts connections but closes them")
	errForeign = errors.New("it replies in another protocol")
)

var errNoDigest = denial("it does not take digest credentials, so turn on its zookeeper.DigestAuthenticationProvider.enabled")

func isWrongAnswer(err error) bool {
	return errors.Is(err, errSilent) || errors.Is(err, errHungUp) || errors.Is(err, errForeign)
}

// link is one connection to a server. It vets the handshake before the library
// sees it, which would wait many session timeouts for it and then allocate
// whatever length it claims.
type link struct {
	net.Conn
	dialer   *dialer
	address  string
	patience time.Duration // for the handshake

	timeout  time.Duration // of the session; zero before the handshake
	greeting []byte        // what the library has yet to read of the handshake

	// After a reconnect the library asks for the watch events since the last
	// change that it has seen. A reply read before it asks would move that mark
	// past events that were missed, so replies wait.
	holdReplies    bool
	repliesAllowed chan struct{}
	allowReplies   func()
}

func newLink(conn net.Conn, d *dialer, address string, patience time.Duration) *link {
	l := &link{Conn: conn, dialer: d, address: address, patience: patience, repliesAllowed: make(chan struct{})}
	l.allowReplies = sync.OnceFunc(func() { close(l.repliesAllowed) })
	return l
}

func (l *link) Read(p []byte) (int, error) {
	if l.timeout == 0 {
		if err := l.handshake(); err != nil {
			return 0, err
		}
	}
	if len(l.greeting) > 0 {
		n := copy(p, l.greeting)
		l.greeting = l.greeting[n:]
		return n, nil
	}
	if l.holdReplies {
		<-l.repliesAllowed
	}
	n, err := l.Conn.Read(p)
	if n > 0 {
		l.dialer.heard(l.timeout)
	}
	return n, err
}

// Write is given one whole packet: length, xid, opcode and body.
func (l *link) Write(p []byte) (int, error) {
	if len(p) >= 12 && binary.BigEndian.Uint32(p[8:]) == opcodeSetWatches {
		l.allowReplies()
	}
	return l.Conn.Write(p)
}

func (l *link) Close() error {
	l.allowReplies()
	return l.Conn.Close()
}

func (l *link) handshake() error {
	greeting, err := l.readGreeting()
	if err != nil {
		return l.fail(err)
	}
	timeout := time.Duration(int32(binary.BigEndian.Uint32(greeting[8:]))) * time.Millisecond
	sessionID := int64(binary.BigEndian.Uint64(greeting[12:]))
	if sessionID == 0 || timeout <= 0 {
		l.dialer.session.end(ErrExpired)
		return ErrExpired
	}
	for _, credential := range l.dialer.cfg.identities() {
		if err := l.authenticate(credential); errors.Is(err, errNoDigest) {
			l.dialer.session.end(err)
			return err
		} else if err != nil {
			return l.fail(err)
		}
	}
	l.greeting, l.timeout = greeting, timeout
	l.holdReplies = l.dialer.session.watches.anySet()
	l.dialer.greeted(sessionID, timeout)
	l.dialer.heard(timeout)
	return nil
}

func (l *link) fail(err error) error {
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		err = errSilent
	case !errors.Is(err, errForeign):
		err = errHungUp
	}
	l.dialer.failed(l.address, err)
	return err
}

// authenticate runs before the library learns of the connection, so no request can come first. The library's
// own AddAuth would not do: after a reconnect it awaits a reply before it sends the watches that replies wait for.
func (l *link) authenticate(credential string) error {
	const scheme = "digest"
	var request []byte
	for _, field := range []int{0, authXid, opcodeAuth, 0, len(scheme)} { // the zeros are the length and an unused type
		request = binary.BigEndian.AppendUint32(request, uint32(field))
	}
	request = append(binary.BigEndian.AppendUint32(append(request, scheme...), uint32(len(credential))), credential...)
	binary.BigEndian.PutUint32(request, uint32(len(request)-lengthBytes))
	if _, err := l.Conn.Write(request); err != nil {
		return err
	}
	var reply [lengthBytes + authReplyBytes]byte
	if _, err := io.ReadFull(l.Conn, reply[:]); err != nil {
		return err
	}
	if binary.BigEndian.Uint32(reply[:]) != authReplyBytes {
		return errForeign
	}
	if code := binary.BigEndian.Uint32(reply[authReplyBytes:]); code != 0 {
		return errNoDigest
	}
	return nil
}

func (l *link) readGreeting() ([]byte, error) {
	if err := l.SetReadDeadline(time.Now().Add(l.patience)); err != nil {
		return nil, err
	}
	greeting := make([]byte, lengthBytes+maxGreetingBytes)
	if _, err := io.ReadFull(l.Conn, greeting[:lengthBytes]); err != nil {
		return nil, err
	}
	length := binary.BigEndian.Uint32(greeting)
	if length < minGreetingBytes || length > maxGreetingBytes {
		return nil, fmt.Errorf("%w, starting with %q", errForeign, greeting[:lengthBytes])
	}
	greeting = greeting[:lengthBytes+length]
	_, err := io.ReadFull(l.Conn, greeting[lengthBytes:])
	return greeting, err
}

package zkclient

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"time"
)

// The pause between rounds of the server list doubles within these bounds.
const (
	minRedialPause = 20 * time.Millisecond
	maxRedialPause = 500 * time.Millisecond
)

// dialer chooses and dials servers for the library, and refuses to once the
// session has ended, where the library would silently open a new one.
type dialer struct {
	session *Session
	cfg     Config
	parked  chan struct{} // receives once the library has stopped dialing

	// These belong to the library's connecting goroutine.
	servers  []string
	turn     int
	attempts int // since the last handshake that succeeded

	mu       sync.Mutex
	link     *link
	hungUp   bool
	failures map[string]error // the most telling one of each server
	expiry   *time.Timer      // nil before the first handshake
}

// Init, Len, Next and Connected implement zk.HostProvider.
func (d *dialer) Init(servers []string) error {
	d.servers = servers
	return nil
}

func (d *dialer) Len() int { return len(d.servers) }

// Next asks for the library's fixed pause of a second only after the end of the
// session, since that is where the library notices a close. dial paces the rest.
func (d *dialer) Next() (server string, pause bool) {
	d.turn = (d.turn + 1) % len(d.servers)
	if pause = d.session.Err() != nil; pause {
		select {
		case d.parked <- struct{}{}:
		default:
		}
	}
	return d.servers[d.turn], pause
}

func (d *dialer) Connected() { d.attempts = 0 }

func (d *dialer) dial(network, address string, _ time.Duration) (net.Conn, error) {
	if round := d.attempts / len(d.servers); round > 0 && d.attempts%len(d.servers) == 0 {
		select {
		case <-time.After(min(minRedialPause<<min(round-1, 10), maxRedialPause)):
		case <-d.session.Done():
		}
	}
	d.attempts++
	if err := d.session.Err(); err != nil {
		return nil, err
	}

	// One silent server must leave time to try the others.
	patience := min(d.cfg.SessionTimeout, d.cfg.ConnectionTimeout) / time.Duration(len(d.servers)+1)
	if d.attempts > len(d.servers) {
		patience = d.cfg.SessionTimeout / time.Duration(len(d.servers))
	}
	ctx, cancel := context.WithTimeout(d.session.life, patience)
	defer cancel()
	conn, err := d.cfg.Dial(ctx, network, address)
	if err != nil {
		d.failed(address, err)
		return nil, err
	}
	d.failed(address, errSilent) // until it says something

	d.mu.Lock()
	defer d.mu.Unlock()
	if d.hungUp {
		conn.Close()
		return nil, d.session.Err()
	}
	d.link = newLink(conn, d, address, patience)
	return d.link, nil
}

// greeted records a handshake that opened or resumed the session.
func (d *dialer) greeted(sessionID int64, timeout time.Duration) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.expiry == nil && !d.hungUp {
		d.expiry = time.AfterFunc(timeout, func() { d.session.end(ErrExpired) })
		d.session.established <- sessionID
	}
}

// heard postpones expiry. Only ZooKeeper can announce it, and not while we are
// cut off, so we keep the time ourselves.
func (d *dialer) heard(timeout time.Duration) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.hungUp {
		d.expiry.Reset(timeout)
	}
}

// hangUp closes the connection for good.
func (d *dialer) hangUp() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.hungUp = true
	if d.expiry != nil {
		d.expiry.Stop()
	}
	if d.link != nil {
		d.link.Close()
	}
}

// failed notes why a server gave no session. Connect gives up early if all of
// them speak another protocol, which waiting will not cure.
func (d *dialer) failed(address string, err error) {
	d.mu.Lock()
	if !errors.Is(err, errSilent) || !isWrongAnswer(d.failures[address]) {
		d.failures[address] = err
	}
	hopeless := d.expiry == nil && !slices.ContainsFunc(d.servers, func(server string) bool {
		return !errors.Is(d.failures[server], errForeign)
	})
	d.mu.Unlock()
	if hopeless {
		d.session.end(d.diagnose())
	}
}

// diagnose explains why no session has been established.
func (d *dialer) diagnose() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	var causes []string
	answered := false
	for _, server := range slices.Sorted(slices.Values(d.servers)) {
		err := d.failures[server]
		answered = answered || isWrongAnswer(err)
		if err == nil {
			err = errors.New("no answer")
		}
		if dialErr, ok := errors.AsType[*net.OpError](err); ok {
			err = dialErr.Err // without the address again
		}
		causes = append(causes, fmt.Sprintf("%q: %v", server, err))
	}
	if answered {
		return fmt.Errorf("%w at %s; give the address of ZooKeeper's client port (usually 2181), not a broker's, "+
			"and if it is ZooKeeper check that it has a quorum", ErrNotZooKeeper, strings.Join(causes, ", "))
	}
	return fmt.Errorf("%w within %v at %s; start ZooKeeper or correct its address",
		ErrUnreachable, d.cfg.ConnectionTimeout, strings.Join(causes, ", "))
}

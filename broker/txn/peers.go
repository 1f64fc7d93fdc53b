package txn

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/protocol"
)

const (
	maxConnsPerPeer = 32
	// peerPatience bounds a request to another broker, which may have hung or been replaced.
	peerPatience = 3 * time.Second
)

// peers sends requests to other brokers, side by side, over connections that it keeps.
type peers struct {
	options  *Options
	clientID string

	mu        sync.Mutex
	byAddress map[string]*peer
	closed    bool
}

type peer struct {
	// turns has an element for each request in progress.
	turns chan struct{}
	idle  []*protocol.Conn // guarded by peers.mu
}

func newPeers(options *Options, purpose string) *peers {
	return &peers{options: options, clientID: "broker-txn-" + purpose, byAddress: map[string]*peer{}}
}

func (ps *peers) close() {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	ps.closed = true
	for _, p := range ps.byAddress {
		for _, conn := range p.idle {
			_ = conn.Close()
		}
	}
}

// ask may deliver the request more than once.
func (ps *peers) ask(ctx context.Context, brokerID int32, version int16, request kmsg.Request) (kmsg.Response, error) {
	endpoint := ps.options.Metadata.Cluster().Endpoint(brokerID, ps.options.Listener)
	if endpoint == nil {
		return nil, fmt.Errorf("broker %d is not live", brokerID)
	}
	address := net.JoinHostPort(endpoint.Host, strconv.Itoa(int(endpoint.Port)))
	ctx, cancel := context.WithTimeout(ctx, peerPatience)
	defer cancel()
	p := ps.at(address)
	select {
	case p.turns <- struct{}{}:
		defer func() { <-p.turns }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	for {
		conn := ps.take(p)
		// One that was idle may have been closed from the other end, which says nothing of the broker now.
		fresh := conn == nil
		if fresh {
			raw, err := ps.options.Dial(ctx, address)
			if err != nil {
				return nil, err
			}
			conn = protocol.NewConn(raw, ps.clientID)
		}
		response, err := conn.RequestAt(ctx, version, request)
		if err == nil {
			ps.put(p, conn)
		}
		if err == nil || fresh || ctx.Err() != nil {
			return response, err
		}
	}
}

func (ps *peers) at(address string) *peer {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if ps.byAddress[address] == nil {
		ps.byAddress[address] = &peer{turns: make(chan struct{}, maxConnsPerPeer)}
	}
	return ps.byAddress[address]
}

func (ps *peers) take(p *peer) (conn *protocol.Conn) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if n := len(p.idle); n > 0 {
		conn, p.idle = p.idle[n-1], p.idle[:n-1]
	}
	return conn
}

func (ps *peers) put(p *peer, conn *protocol.Conn) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if ps.closed {
		_ = conn.Close()
	} else {
		p.idle = append(p.idle, conn)
	}
}

package main

import (
	"bufio"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"gregor/protocol"
)

const (
	clientID = "bench"
	// correlationAt is the place of a request's correlation id: after its size, key and version.
	correlationAt    = protocol.SizeBytes + 4
	maxResponseBytes = 64 << 20
	unlimited        = math.MaxInt64
	// leadInShare is the part of a run, one in so many, that goes unmeasured.
	leadInShare = 10
)

// An exchange is one connection's side of a load.
type exchange interface {
	// next returns the frame to send, or nil if there is nothing more to ask.
	next() []byte
	// check takes each response, after its header, in order.
	check(body []byte) (tally, error)
}

func encode(request kmsg.Request) []byte {
	return kmsg.NewRequestFormatter(kmsg.FormatterClientID(clientID)).AppendRequest(nil, request, 0)
}

// A pipeline is a connection that keeps several requests in flight.
type pipeline struct {
	conn           net.Conn
	reader         *bufio.Reader
	exchange       exchange
	response       []byte
	sent, answered uint32
}

// drive sends until the exchange or the quota runs out, then waits for the last answers.
// As from a real client, each request has a write of its own, as soon as there is a slot for it.
func (p *pipeline) drive(inFlight int, quota *atomic.Int64) (tally, error) {
	var total tally
	for {
		for int(p.sent-p.answered) < inFlight && quota.Add(-1) >= 0 {
			frame := p.exchange.next()
			if frame == nil {
				break
			}
			if err := p.send(frame); err != nil {
				return total, err
			}
		}
		if p.sent == p.answered {
			return total, nil
		}
		body, err := p.receive()
		if err != nil {
			return total, err
		}
		done, err := p.exchange.check(body)
		if err != nil {
			return total, err
		}
		total.add(done)
	}
}

func (p *pipeline) send(frame []byte) error {
	binary.BigEndian.PutUint32(frame[correlationAt:], p.sent)
	p.sent++
	_, err := p.conn.Write(frame)
	return err
}

func (p *pipeline) receive() ([]byte, error) {
	const headerBytes = protocol.SizeBytes + 4
	header, err := p.reader.Peek(headerBytes)
	if err != nil {
		return nil, err
	}
	size := protocol.SizeBytes + int(binary.BigEndian.Uint32(header))
	if size < headerBytes || size > maxResponseBytes {
		return nil, fmt.Errorf("a response claims %d bytes", size)
	}
	if id := binary.BigEndian.Uint32(header[protocol.SizeBytes:]); id != p.answered {
		return nil, fmt.Errorf("the answer to request %d came in place of %d", id, p.answered)
	}
	p.answered++
	p.response = slices.Grow(p.response[:0], size)[:size]
	_, err = io.ReadFull(p.reader, p.response)
	return p.response[headerBytes:], err
}

func (p *pipeline) receiveInto(response kmsg.Response) error {
	body, err := p.receive()
	if err != nil {
		return err
	}
	return response.ReadFrom(body)
}

// A client is the pipelines of one load.
type client []*pipeline

// connect opens a pipeline for each ledger's partition.
func connect(ctx context.Context, t topic, ledgers []*ledger, open func(*ledger) exchange) (client, error) {
	leaders, err := t.leaders(ctx)
	if err != nil {
		return nil, err
	}
	var c client
	for _, l := range ledgers {
		if err := c.add(ctx, leaders[l.partition], open(l)); err != nil {
			c.close()
			return nil, err
		}
	}
	return c, nil
}

func (c *client) add(ctx context.Context, addr string, e exchange) error {
	conn, err := dial(ctx, addr)
	if err == nil {
		*c = append(*c, &pipeline{conn: conn, reader: bufio.NewReader(conn), exchange: e})
	}
	return err
}

func (c client) close() {
	for _, p := range c {
		_ = p.conn.Close()
	}
}

// drive runs every pipeline while the quota of requests lasts. They share it so that all stay busy to the end.
func (c client) drive(ctx context.Context, inFlight int, quota *atomic.Int64, timeout time.Duration) (tally, error) {
	group, ctx := errgroup.WithContext(ctx)
	tallies := make([]tally, len(c))
	for i, p := range c {
		group.Go(func() (err error) {
			defer context.AfterFunc(ctx, func() { _ = p.conn.Close() })()
			if err := p.conn.SetDeadline(time.Now().Add(timeout)); err != nil {
				return err
			}
			if tallies[i], err = p.drive(inFlight, quota); err != nil {
				return fmt.Errorf("connection %d: %w", i, err)
			}
			return nil
		})
	}
	err := group.Wait()
	var total tally
	for _, t := range tallies {
		total.add(t)
	}
	return total, err
}

// press drives a run of at most so many requests. Its lead-in is not timed: there the
// broker accepts the connections, opens its files and grows its buffers.
func (c client) press(ctx context.Context, s shape, requests int64, timed stopwatch) error {
	driveFor := func(duration time.Duration, requests int64) (tally, error) {
		quota := newQuota(requests)
		defer time.AfterFunc(duration, func() {
			// However short the time, there is one request to measure.
			if !quota.CompareAndSwap(requests, min(requests, 1)) {
				quota.Store(0)
			}
		}).Stop()
		return c.drive(ctx, s.inFlight, quota, duration+patience)
	}
	leadIn := requests / leadInShare
	if _, err := driveFor(s.duration/leadInShare, leadIn); err != nil {
		return err
	}
	return timed(func() (tally, error) { return driveFor(s.duration, requests-leadIn) })
}

// complete runs exchanges that end by themselves, one request at a time.
func complete(ctx context.Context, t topic, ledgers []*ledger, open func(*ledger) exchange) error {
	c, err := connect(ctx, t, ledgers, open)
	if err != nil {
		return err
	}
	defer c.close()
	_, err = c.drive(ctx, 1, newQuota(unlimited), patience)
	return err
}

// converse runs one exchange that ends by itself.
func converse(ctx context.Context, addr string, inFlight int, e exchange) error {
	var c client
	if err := c.add(ctx, addr, e); err != nil {
		return err
	}
	defer c.close()
	_, err := c.drive(ctx, inFlight, newQuota(unlimited), patience)
	return err
}

func newQuota(requests int64) *atomic.Int64 {
	var quota atomic.Int64
	quota.Store(requests)
	return &quota
}

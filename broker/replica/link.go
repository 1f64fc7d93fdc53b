package replica

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/protocol"
)

// link is a connection to a fetcher's source that is made when it is needed.
type link struct {
	fetcher  *fetcher
	conn     *protocol.Conn
	buffer   []byte
	backoff  backoff
	failures int
}

// quietFailures may pass without a warning: a leader that has died is replaced sooner.
const quietFailures = 9

// exchange returns a response that is valid until the next call.
func (l *link) exchange(ctx context.Context, request *kmsg.FetchRequest) (*kmsg.FetchResponse, error) {
	options := &l.fetcher.manager.options
	ctx, cancel := context.WithTimeout(ctx, options.Replication.FetchWait+options.Replication.SocketTimeout)
	defer cancel()
	if l.conn == nil {
		conn, err := options.Dial(ctx, l.fetcher.source.address)
		if err != nil {
			return nil, err
		}
		l.conn = protocol.NewConn(conn, fmt.Sprintf("broker-%d-fetcher-%d", options.BrokerID, l.fetcher.source.lane))
	}
	answer, err := l.conn.RequestInto(ctx, protocol.FollowerFetchVersion, request, &l.buffer)
	if err != nil {
		return nil, err
	}
	response := answer.(*kmsg.FetchResponse)
	if code := protocol.Code(response.ErrorCode); code != protocol.None {
		return nil, code
	}
	l.backoff, l.failures = 0, 0
	return response, nil
}

// recover pauses after a failure, and reports whether it is the one that deserves a warning.
func (l *link) recover(ctx context.Context) bool {
	l.hangUp()
	l.failures++
	return sleep(ctx, l.backoff.next(l.fetcher.manager.options.Replication.MaxBackoff)) && l.failures == quietFailures
}

func (l *link) hangUp() {
	if l.conn != nil {
		_ = l.conn.Close()
		l.conn = nil
	}
}

// firstBackoff is short because most errors only mean that the leader has yet to hear from the controller.
const firstBackoff = 5 * time.Millisecond

// backoff is the last of a run of pauses that double.
type backoff time.Duration

func (b *backoff) next(limit time.Duration) time.Duration {
	pause := min(cmp.Or(2*time.Duration(*b), firstBackoff), max(limit, firstBackoff))
	*b = backoff(pause)
	return pause
}

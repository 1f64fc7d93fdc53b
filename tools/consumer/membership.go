package consumer

import (
	"context"
	"maps"
	"math"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"gregor/protocol"
	"gregor/tools/cli"
	"gregor/tools/client"
	"gregor/tools/offsets"
)

// membership is what the readers of both kinds of group share.
type membership struct {
	*subscription
	group  string
	ledger *ledger
	// pollRecords bounds what has to be printed before a rebalance can go on.
	pollRecords int

	ready atomic.Pointer[time.Time] // nil during a rebalance
}

func newMembership(s *subscription, group string, properties *cli.Properties) *membership {
	return &membership{
		subscription: s,
		group:        group,
		pollRecords:  int(properties.Int("max.poll.records", 500, 1, math.MaxInt32)),
		ledger: &ledger{
			cmd:      s.cmd,
			interval: properties.Millis("auto.commit.interval.ms", 5*time.Second, 10*time.Millisecond, client.Forever),
			timeout:  properties.Millis("default.api.timeout.ms", maxCommitTimeout, time.Millisecond, maxCommitTimeout),
			pending:  positions{},
		},
	}
}

func (m *membership) fetchOptions() []kgo.Opt {
	return []kgo.Opt{
		// Committing past a transaction's marker leaves a group that has read everything without lag.
		kgo.KeepControlRecords(),
		kgo.ConsumeResetOffset(kgo.NewOffset().At(m.start)),
	}
}

func (m *membership) readySince() (time.Time, bool) {
	if since := m.ready.Load(); since != nil {
		return *since, true
	}
	// Without a topic there is no group to wait for.
	return time.Time{}, !m.anyFound.Load()
}

// firstPositions returns where to read partitions that the group has no offset for, and
// commits that. Otherwise the next run would start afresh in those from which
// this one prints nothing, and skip what has come meanwhile.
func (m *membership) firstPositions(ctx context.Context, partitions []protocol.TopicPartition) (positions, error) {
	starts, exact := positions{}, positions{}
	byEnd := map[int64][]protocol.TopicPartition{}
	for _, p := range partitions {
		end := m.startOf(p)
		starts[p], byEnd[end] = kgo.EpochOffset{Epoch: noEpoch, Offset: end}, append(byEnd[end], p)
	}
	for end, partitions := range byEnd {
		// A partition that is offline is left for the client to look up once it is back.
		found, _ := offsets.List(ctx, m.client, partitions, offsets.Query{Time: end, ReadCommitted: m.readCommitted})
		for p, offset := range found {
			exact[p] = kgo.EpochOffset{Epoch: noEpoch, Offset: offset}
		}
	}
	maps.Copy(starts, exact)
	return starts, m.ledger.save(ctx, exact)
}

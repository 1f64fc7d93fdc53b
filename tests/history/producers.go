package history

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	transactionTimeout = 5 * time.Second
	// maxPending bounds the records that a producer has sent and not heard of.
	maxPending = 50
)

// errStraggler ends a transactional producer's life. Only a new epoch keeps a request that
// is still on its way out of the next transaction; see "A limit" in docs/transactions.md.
var errStraggler = errors.New("a request of its last transaction may still be on its way")

// produce is an idempotent producer.
func produce(l *life) error {
	if err := l.connect(); err != nil {
		return err
	}
	return l.stream(func() Write { return l.compose([]topic{events, events, table, mixed}[l.random.IntN(4)]) })
}

// produceHastily writes with acks=1, which leaves tails that no follower has and no disk holds.
func produceHastily(l *life) error {
	if err := l.connect(kgo.DisableIdempotentWrite(), kgo.RequiredAcks(kgo.LeaderAck())); err != nil {
		return err
	}
	return l.stream(func() Write {
		w := l.compose(mixed)
		w.Producer = ""
		return w
	})
}

// stream sends writes without waiting for those before them.
func (l *life) stream(next func() Write) error {
	failures := make(chan error, 1)
	return l.repeat(200, func() error {
		for n := 1 + l.random.IntN(4); n > 0 && l.client.BufferedProduceRecords() < maxPending; n-- {
			l.send(next(), func(err error) {
				if err == nil {
					l.succeed()
					return
				}
				select {
				case failures <- err:
				default:
				}
			})
		}
		select {
		case err := <-failures:
			return err
		default:
			return nil
		}
	})
}

func (l *life) transactional() []kgo.Opt {
	return []kgo.Opt{kgo.TransactionalID(l.workload.name), kgo.TransactionTimeout(transactionTimeout)}
}

// transact commits, aborts and walks away from transactions over several partitions.
func transact(l *life) error {
	if err := l.connect(l.transactional()...); err != nil {
		return err
	}
	return l.repeat(100, func() error {
		writes := []Write{l.compose(ledger)}
		for range l.random.IntN(5) {
			writes = append(writes, l.compose([]topic{ledger, table}[l.random.IntN(2)]))
		}
		return l.transaction(writes, l.client.EndTransaction)
	})
}

// errRebalanced is how an end says that it aborted where it was asked to commit.
var errRebalanced = errors.New("the group rebalanced")

// transaction makes the writes, and mostly commits them.
func (l *life) transaction(writes []Write, end func(context.Context, kgo.TransactionEndTry) error) error {
	id := l.nextID()
	note := func(outcome Outcome) { l.record(func(h *History) { h.Transactions[id] = outcome }) }
	note(Failed)
	for i := range writes {
		writes[i].Transaction = id
	}
	if err := l.client.BeginTransaction(); err != nil {
		return err
	}
	if err := l.sendAll(writes); err != nil {
		return err
	}
	var err error
	switch choice := l.random.IntN(100); {
	case choice == 0:
		return errors.New("it leaves a transaction open")
	case choice < 20:
		err = end(l.ctx, kgo.TryAbort)
	default:
		note(Unknown)
		if err = end(l.ctx, kgo.TryCommit); err == nil {
			note(Acknowledged)
			l.succeed()
		} else if errors.Is(err, errRebalanced) {
			note(Failed)
			err = nil
		}
	}
	if err == nil && l.unanswered.Load() > 0 {
		return errStraggler
	}
	return err
}

// scribble keeps transactions open on the topic that gets deleted. What becomes of them is not recorded, but they must end.
func scribble(l *life) error {
	if err := l.connect(l.transactional()...); err != nil {
		return err
	}
	return l.repeat(100, func() error {
		// The client would wait for ever for a topic that has been replaced.
		defer time.AfterFunc(transactionTimeout, l.kill).Stop()
		if err := l.client.BeginTransaction(); err != nil {
			return err
		}
		w, sent := l.compose(scratch), make(chan error, 1)
		l.client.Produce(l.ctx, w.in(w.Partition), func(_ *kgo.Record, err error) { sent <- err })
		select {
		case err := <-sent:
			if err != nil {
				return err
			}
		case <-l.ctx.Done():
		}
		sleep(l.ctx, 2*l.options.Pause)
		if err := l.client.EndTransaction(l.ctx, kgo.TryCommit); err != nil {
			return err
		}
		l.succeed()
		return nil
	})
}

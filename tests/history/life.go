package history

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const idHeader = "id"

// life is one life of a workload, with one client.
type life struct {
	*Run
	workload *workload
	name     string
	random   *rand.Rand
	// ctx ends the client at once, with no word to any broker.
	ctx    context.Context
	kill   context.CancelFunc
	client *kgo.Client
	serial int
	// unanswered counts the requests that change something and got no answer, and so may yet arrive.
	unanswered atomic.Int64
}

func (r *Run) newLife(ctx context.Context, w *workload, number int, random *rand.Rand) *life {
	l := &life{Run: r, workload: w, name: fmt.Sprintf("%s.%d", w.name, number), random: random}
	l.ctx, l.kill = context.WithCancel(ctx)
	return l
}

func (l *life) run() error {
	defer func() {
		if l.kill(); l.client != nil {
			l.client.Close()
		}
	}()
	return l.workload.live(l)
}

func (l *life) clientOptions(more ...kgo.Opt) []kgo.Opt {
	return append(append(l.Run.clientOptions(l.workload.name), kgo.WithContext(l.ctx), kgo.WithHooks(l)), more...)
}

func (l *life) connect(options ...kgo.Opt) (err error) {
	l.client, err = kgo.NewClient(l.clientOptions(options...)...)
	return err
}

// OnBrokerE2E implements kgo.HookBrokerE2E.
func (l *life) OnBrokerE2E(_ kgo.BrokerMetadata, key int16, e2e kgo.BrokerE2E) {
	switch kmsg.Key(key) {
	case kmsg.Produce, kmsg.EndTxn, kmsg.TxnOffsetCommit, kmsg.OffsetCommit:
		if e2e.Err() != nil || e2e.BytesRead == 0 {
			l.unanswered.Add(1)
		}
	}
}

// repeat takes step after step, until one fails or the life has had as many as it is good for.
func (l *life) repeat(meanSteps int, step func() error) error {
	for steps := 1 + l.random.IntN(2*meanSteps); steps > 0; steps-- {
		if !sleep(l.ctx, time.Duration(l.random.Int64N(int64(2*l.options.Pause)))) {
			return l.ctx.Err()
		}
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func (l *life) succeed() { l.workload.successes.Add(1) }

func (l *life) nextID() string {
	l.serial++
	return fmt.Sprintf("%s/%d", l.name, l.serial)
}

// compose makes up a write. Those to a compacted topic share a few keys, and some are tombstones.
func (l *life) compose(t topic) Write {
	w := Write{Producer: l.name, Partition: t.partition(l.random.Int32N(t.partitions))}
	w.ID = l.nextID()
	w.Key, w.Value = w.ID, w.ID+strings.Repeat(".", l.random.IntN(100))
	if t.policy == Compacted {
		if w.Key = fmt.Sprint("key-", l.random.IntN(1+l.random.IntN(40))); l.random.IntN(4) == 0 {
			w.Value = ""
		}
	}
	return w
}

func (r Record) in(p Partition) *kgo.Record {
	record := &kgo.Record{Topic: p.Topic, Partition: p.Partition, Key: []byte(r.Key), Headers: []kgo.RecordHeader{{Key: idHeader, Value: []byte(r.ID)}}}
	if r.Value != "" {
		record.Value = []byte(r.Value)
	}
	return record
}

// send records a write and its acknowledgement, and then calls done.
func (l *life) send(w Write, done func(error)) {
	var index int
	l.record(func(h *History) { index, h.Writes = len(h.Writes), append(h.Writes, w) })
	l.client.Produce(l.ctx, w.in(w.Partition), func(r *kgo.Record, err error) {
		// No error is proof of failure: an earlier attempt may have got through.
		if err == nil && w.Producer != "" {
			l.record(func(h *History) { h.Writes[index].Outcome, h.Writes[index].Offset = Acknowledged, r.Offset })
		}
		done(err)
	})
}

// sendAll waits for the writes, and returns the first error.
func (l *life) sendAll(writes []Write) error {
	results := make(chan error, len(writes))
	for _, w := range writes {
		l.send(w, func(err error) { results <- err })
	}
	for range writes {
		select {
		case err := <-results:
			if err != nil {
				return err
			}
		case <-l.ctx.Done():
			return l.ctx.Err()
		}
	}
	return nil
}

// poll records what comes within a while, and returns it. The client retries after errors by itself.
func (l *life) poll(reader Reader, limit int) (reads []Read) {
	ctx, cancel := context.WithTimeout(l.ctx, requestTimeout)
	defer cancel()
	for r := range l.client.PollRecords(ctx, limit).RecordsAll() {
		read := Read{Record: Record{Key: string(r.Key), Value: string(r.Value)}, Partition: Partition{Topic: r.Topic, Partition: r.Partition}, Offset: r.Offset, Reader: reader}
		if len(r.Headers) == 1 {
			read.ID = string(r.Headers[0].Value)
		}
		reads = append(reads, read)
	}
	l.record(func(h *History) { h.Reads = append(h.Reads, reads...) })
	return reads
}

package mirror

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"gregor/tools/cli"
	"gregor/tools/client"
)

const (
	retryPause = 50 * time.Millisecond
	// silentRetries is how long a partition may be stuck before that is mentioned.
	silentRetries = 10 * time.Second
	// farewell is how long each step of a stop is given: the writes under way, the commit, and leaving the group.
	farewell = 5 * time.Second
	// briefWait is a fetch's wait while writes are going on, whose outcome may call for another fetch.
	briefWait = 10 * time.Millisecond
)

// copier moves the streams of one assignment along. Its goroutine owns them.
// Requests run beside it, one to each broker, and each sends back what is to be done about its answer.
type copier struct {
	*mirror
	ledger  *ledger
	streams []*stream
	answers chan func()

	// reading and writing hold the brokers that have a request under way.
	reading, writing map[int32]bool
	committing       bool
}

func newCopier(m *mirror, ledger *ledger, streams []*stream) *copier {
	return &copier{mirror: m, ledger: ledger, streams: streams, answers: make(chan func()), reading: map[int32]bool{}, writing: map[int32]bool{}}
}

// run copies until ctx ends, and returns an error if it cannot then save its progress.
func (c *copier) run(ctx context.Context) error {
	// A write that is given up may yet be stored, and would then be copied twice.
	writeCtx, giveUp := context.WithCancel(context.WithoutCancel(ctx))
	defer giveUp()
	retries, commits := time.NewTicker(retryPause), time.NewTicker(c.commitInterval)
	defer retries.Stop()
	defer commits.Stop()

	c.commit(writeCtx)
	for ctx.Err() == nil {
		c.dispatch(ctx, writeCtx)
		select {
		case handle := <-c.answers:
			handle()
		case <-commits.C:
			c.commit(writeCtx)
		case <-retries.C:
		case <-ctx.Done():
		}
	}

	defer time.AfterFunc(farewell, giveUp).Stop()
	for len(c.reading)+len(c.writing) > 0 || c.committing {
		(<-c.answers)()
	}
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), farewell)
	defer cancel()
	if err := c.ledger.save(last, c.uncommitted()); err != nil {
		return fmt.Errorf("the latest records will be copied again, as the offsets of group %q were not saved: %w", c.group, client.Explain(err))
	}
	return nil
}

// dispatch sends every request that can be sent.
func (c *copier) dispatch(readCtx, writeCtx context.Context) {
	now, routes := time.Now(), c.router.routes()
	room := c.bufferBytes
	for _, s := range c.streams {
		room -= s.queued
	}
	reads, writes := map[int32][]*stream{}, map[int32][]*stream{}
	inFlux := map[int32]bool{}
	// What comes late in a request may not fit, so the order varies.
	rand.Shuffle(len(c.streams), func(i, j int) { c.streams[i], c.streams[j] = c.streams[j], c.streams[i] })
	for _, s := range c.streams {
		route := routes.of(s.TopicPartition)
		c.followTopic(s, route.topicID)
		if c.advance(s) && s.write.ready(now) && !c.writing[route.target] {
			writes[route.target] = append(writes[route.target], s)
		}
		if room > 0 && s.wantsMore(int(c.partitionBytes)) && s.read.ready(now) && !c.reading[route.source] {
			reads[route.source] = append(reads[route.source], s)
		}
		if len(s.queue) > 0 && s.write.failingSince.IsZero() {
			inFlux[route.source] = true
		}
	}
	for broker, streams := range writes {
		if broker == noLeader {
			c.retryAll(streams, func(s *stream) *lane { return &s.write }, "target")
		} else if readCtx.Err() == nil {
			c.write(writeCtx, broker, streams)
		}
	}
	for broker, streams := range reads {
		if broker == noLeader {
			c.retryAll(streams, func(s *stream) *lane { return &s.read }, "source")
		} else {
			c.read(readCtx, broker, streams, inFlux[broker])
		}
	}
}

// followTopic starts over if the source's topic is no longer the one in which the offset counts.
func (c *copier) followTopic(s *stream, id string) {
	if id == "" || id == s.copied.topicID || s.write.busy {
		return
	}
	if s.copied.topicID != "" {
		cli.Warn(c.cmd, "%s was deleted and created again on the source; copying the new one from its beginning", s.TopicPartition)
		s.copied.offset = unstarted
		s.rewind()
	}
	s.copied.topicID = id
}

// advance passes the chunks that need no write, and reports whether one that does comes next.
func (c *copier) advance(s *stream) bool {
	for len(s.queue) > 0 && s.queue[0].batch == nil {
		if err := s.queue[0].err; err != nil {
			c.fail(fmt.Errorf("cannot read %s from the source: %w", s.TopicPartition, err))
			return false
		}
		s.pop()
	}
	return len(s.queue) > 0
}

func (c *copier) retryAll(streams []*stream, laneOf func(*stream) *lane, side string) {
	for _, s := range streams {
		c.retry(s, laneOf(s), side, kerr.LeaderNotAvailable)
	}
}

func (c *copier) retry(s *stream, l *lane, side string, cause error) {
	if l.failingSince.IsZero() {
		c.router.hurry()
	}
	if l.failed(time.Now()) {
		cli.Warn(c.cmd, "%s is held up on the %s, and is being retried: %v", s.TopicPartition, side, client.Explain(cause))
	}
}

func (c *copier) uncommitted() marks {
	progress := marks{}
	for _, s := range c.streams {
		if s.copied != s.committed && s.copied.offset != unstarted {
			progress[s.TopicPartition] = s.copied
		}
	}
	return progress
}

func (c *copier) commit(ctx context.Context) {
	if c.committing {
		return
	}
	c.committing = true
	progress := c.uncommitted()
	go func() {
		err := c.ledger.save(ctx, progress)
		c.answers <- func() {
			c.committing = false
			if err != nil && !isPassing(err) && !isRebalance(err) {
				c.fail(fmt.Errorf("cannot save the offsets of group %q: %w", c.group, client.Explain(err)))
			}
			for _, s := range c.streams {
				if at, saved := progress[s.TopicPartition]; saved && err == nil {
					s.committed = at
				}
			}
		}
	}()
}

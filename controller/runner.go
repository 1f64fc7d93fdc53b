package controller

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sirupsen/logrus"

	"gregor/controller/admin"
	"gregor/zkclient"
)

// maxWarningsPerRound keeps a fault in thousands of partitions from flooding the log.
const maxWarningsPerRound = 20

// runner connects the machine of one term to ZooKeeper and the brokers. Only the
// goroutine in serve touches it.
type runner struct {
	*Controller
	session *zkclient.Session
	term    *zkclient.Term
	log     logrus.FieldLogger

	// Other goroutines reach the runner through these.
	tasks chan func(context.Context) error
	inbox *inbox
	ended chan struct{}

	machine   *machine
	watcher   *zkclient.Watcher
	outboxes  map[int32]*outbox
	rebalance <-chan time.Time // nil unless one is scheduled
	tick      <-chan time.Time // likewise

	topicNames   []string // as last listed, sorted
	agingNotices []string // as listed at the last purge
	keptTopics   []string // marked, while deletion is off
	warnings     int      // in this round
	response     respond  // of the last request
}

func newRunner(c *Controller, session *zkclient.Session, term *zkclient.Term, log logrus.FieldLogger) *runner {
	return &runner{
		Controller: c, session: session, term: term, log: log,
		tasks: make(chan func(context.Context) error), inbox: newInbox(), ended: make(chan struct{}),
		machine: newMachine(), outboxes: map[int32]*outbox{},
	}
}

// serve runs the term, and returns why it ended.
func (r *runner) serve(ctx context.Context) error {
	r.watcher = r.session.NewWatcher()
	defer r.watcher.Close()
	defer func() {
		close(r.ended)
		for _, outbox := range r.outboxes {
			outbox.close()
		}
	}()
	purge := time.Tick(r.noticeLifetime)
	var imbalanceCheck <-chan time.Time
	if r.cfg.Settings.AutoLeaderRebalance {
		imbalanceCheck = time.Tick(r.cfg.Settings.LeaderImbalanceCheckInterval)
	}

	err := r.takeOver(ctx)
	for err == nil {
		select {
		case <-r.watcher.Changed():
			err = r.follow(ctx, r.watcher.Take())
		case <-r.inbox.posted:
			replies, handled := r.inbox.take()
			err = r.handle(ctx, brokersReplied{replies})
			close(handled)
		case <-r.inbox.outranked:
			err = r.catchUpWithBrokers(ctx)
		case <-r.tick:
			r.tick = nil
			err = r.handle(ctx, ticked{})
		case task := <-r.tasks:
			// Whoever asks may have just changed ZooKeeper.
			if err = r.follow(ctx, r.watcher.Take()); err == nil {
				err = task(ctx)
			}
		case <-r.rebalance:
			r.rebalance = nil
			err = r.handle(ctx, rebalanceDue{})
		case <-imbalanceCheck:
			err = r.handle(ctx, rebalanceDue{})
		case <-purge:
			err = r.purge(ctx)
		case <-r.session.Done():
			err = r.session.Err()
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return err
}

// catchUpWithBrokers ends a term that a broker takes for an old one. Unless there has
// been an election since, ZooKeeper has lost count, and the next would be refused too.
func (r *runner) catchUpWithBrokers(ctx context.Context) error {
	if err := r.term.SkipEpochs(ctx, epochLeap); err != nil {
		return err
	}
	return errors.New("a broker knows a later controller epoch, so /controller_epoch was deleted or set back; it has been raised")
}

// handle runs the round of work that an event starts.
func (r *runner) handle(ctx context.Context, e event) error {
	r.warnings = 0
	for e != nil {
		actions, err := r.machine.step(e)
		if err != nil {
			return err
		}
		e = nil
		for _, a := range actions {
			// Only the last action of a step has an answer.
			if e, err = r.perform(ctx, a); err != nil {
				return err
			}
		}
	}
	if unlogged := r.warnings - maxWarningsPerRound; unlogged > 0 {
		r.log.Warnf("%d more warnings about partitions were left out", unlogged)
	}
	return nil
}

// perform carries out an action and returns its answer, if it has one.
func (r *runner) perform(ctx context.Context, a action) (event, error) {
	switch a := a.(type) {
	case adoptTopics:
		return r.adopt(ctx, a.topics)
	case readStates:
		return r.readStates(ctx, a.partitions)
	case readPolicies:
		return r.readPolicies(ctx, a.topics)
	case writeStates:
		results, err := r.term.WriteStates(ctx, a.writes)
		return statesWritten{asked: a.writes, results: results}, err
	case writeAssignments:
		refused, err := r.term.WriteAssignments(ctx, a.topics)
		return assignmentsWritten{asked: a.topics, refused: refused}, err
	case strike:
		return nil, r.term.StrikeReassignments(ctx, a.done)
	case scheduleRebalance:
		if r.cfg.Settings.AutoLeaderRebalance && r.rebalance == nil {
			r.rebalance = time.After(r.rebalanceDelay)
		}
	case scheduleTick:
		if r.tick == nil {
			r.tick = time.After(tickInterval)
		}
	case respond:
		r.response = a
	case connect:
		r.outboxes[a.broker.ID] = openOutbox(ctx, a.broker, r.term.Epoch, r.cfg, r.inbox, r.log)
	case disconnect:
		r.outboxes[a.brokerID].close()
		delete(r.outboxes, a.brokerID)
	case send:
		r.outboxes[a.brokerID].post(a)
	case warn:
		r.warn(a)
	default:
		return nil, fmt.Errorf("unknown action %T", a)
	}
	return nil, nil
}

func (r *runner) adopt(ctx context.Context, topics []zkclient.Topic) (event, error) {
	refused, err := r.term.AdoptTopics(ctx, topics)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, topic := range topics {
		if err := refused[topic.Name]; err != nil {
			r.log.WithError(err).WithField("topic", topic.Name).Warn("Ignoring a topic that cannot be given an id")
		} else {
			names = append(names, topic.Name)
		}
	}
	return r.readTopics(ctx, names)
}

func (r *runner) readStates(ctx context.Context, partitions []zkclient.TopicPartition) (event, error) {
	states, err := r.session.PartitionStates(ctx, partitions)
	if err != nil {
		return nil, err
	}
	begun, err := r.session.Begun(ctx, slices.DeleteFunc(slices.Clone(partitions), func(p zkclient.TopicPartition) bool {
		_, found := states.Found[p]
		return found
	}))
	return statesRead{asked: partitions, states: states, begun: begun}, err
}

// readPolicies allows no unclean election to a topic whose config is unreadable.
func (r *runner) readPolicies(ctx context.Context, topics []string) (event, error) {
	configs, err := r.session.TopicConfigs(ctx, topics)
	if err != nil {
		return nil, err
	}
	settings, err := admin.LiveSettings(ctx, r.session, r.cfg.Settings)
	if err != nil {
		return nil, err
	}
	policies := make(map[string]policy, len(topics))
	for _, topic := range topics {
		overrides, found := configs.Found[topic]
		config, _ := settings.Topic(overrides) // nor does one with a bad value
		policies[topic] = policy{minISR: int(config.MinInsyncReplicas), unclean: found && config.UncleanLeaderElection}
	}
	return policiesRead{policies}, nil
}

func (r *runner) warn(w warn) {
	if r.warnings++; r.warnings > maxWarningsPerRound {
		return
	}
	log := r.log.WithField("partition", w.partition.String())
	if w.err != nil {
		log = log.WithError(w.err)
	}
	log.Warn(w.message)
}

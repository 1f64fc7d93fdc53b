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
	session *zkclient.Session
	term    *zkclient.Term
	cfg     Config
	log     logrus.FieldLogger

	machine  *machine
	watcher  *zkclient.Watcher
	outboxes map[int32]*outbox

	topicNames   []string // as last listed, sorted
	agingNotices []string // as listed at the last purge
	warnings     int      // in this round
}

func newRunner(session *zkclient.Session, term *zkclient.Term, cfg Config, log logrus.FieldLogger) *runner {
	return &runner{session: session, term: term, cfg: cfg, log: log, machine: newMachine(), outboxes: map[int32]*outbox{}}
}

// serve runs the term, and returns why it ended.
func (r *runner) serve(ctx context.Context, noticeLifetime time.Duration) error {
	r.watcher = r.session.NewWatcher()
	defer r.watcher.Close()
	defer func() {
		for _, outbox := range r.outboxes {
			outbox.close()
		}
	}()
	purge := time.NewTicker(noticeLifetime)
	defer purge.Stop()

	err := r.takeOver(ctx)
	for err == nil {
		select {
		case <-r.watcher.Changed():
			err = r.follow(ctx, r.watcher.Take())
		case <-purge.C:
			err = r.purgeNotices(ctx)
		case <-r.session.Done():
			err = r.session.Err()
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return err
}

func (r *runner) takeOver(ctx context.Context) error {
	err := r.watcher.CheckTerm(ctx, r.term)
	if err != nil {
		return err
	}
	if r.agingNotices, err = r.watcher.ConfigNotices(ctx); err != nil {
		return err
	}
	brokers, err := r.watcher.Brokers(ctx)
	if err != nil {
		return err
	}
	added, err := r.listTopics(ctx)
	if err != nil {
		return err
	}
	found, err := r.readTopics(ctx, added)
	if err != nil {
		return err
	}
	return r.handle(ctx, tookOver{brokers: brokers, topics: found.topics})
}

// follow reads what has changed and tells the machine. Brokers come before
// topics, so that a topic placed on a new broker finds it live.
func (r *runner) follow(ctx context.Context, changes zkclient.Changes) error {
	if changes.Controller {
		if err := r.watcher.CheckTerm(ctx, r.term); err != nil {
			return err
		}
	}
	if changes.Brokers {
		brokers, err := r.watcher.Brokers(ctx)
		if err != nil {
			return err
		}
		if err := r.handle(ctx, brokersChanged{brokers}); err != nil {
			return err
		}
	}
	if changes.TopicNames || len(changes.Topics) > 0 {
		if err := r.followTopics(ctx, changes); err != nil {
			return err
		}
	}
	if changes.ConfigNotices {
		if _, err := r.watcher.ConfigNotices(ctx); err != nil {
			return err
		}
		return r.handle(ctx, configsChanged{})
	}
	return nil
}

func (r *runner) followTopics(ctx context.Context, changes zkclient.Changes) error {
	names := changes.Topics
	if changes.TopicNames {
		added, err := r.listTopics(ctx)
		if err != nil {
			return err
		}
		names = append(names, added...)
		slices.Sort(names)
	}
	changed, err := r.readTopics(ctx, slices.Compact(names))
	if err != nil {
		return err
	}
	return r.handle(ctx, changed)
}

// listTopics returns the names that are new since the last call. A topic that
// goes is noticed by the watch on its own znode.
func (r *runner) listTopics(ctx context.Context) (added []string, err error) {
	names, err := r.watcher.TopicNames(ctx)
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		if _, listed := slices.BinarySearch(r.topicNames, name); listed {
			continue
		}
		if err := admin.CheckTopicName(name); err != nil {
			r.log.WithError(err).Warn("Ignoring a topic with an illegal name")
			continue
		}
		added = append(added, name)
	}
	r.topicNames = names
	return added, nil
}

// readTopics reads and watches topics. One that is malformed stays as the machine
// last saw it, until it is repaired.
func (r *runner) readTopics(ctx context.Context, names []string) (topicsChanged, error) {
	batch, err := r.watcher.Topics(ctx, names)
	if err != nil {
		return topicsChanged{}, err
	}
	var changed topicsChanged
	for _, name := range names {
		if topic, found := batch.Found[name]; found {
			changed.topics = append(changed.topics, topic)
		} else if err := batch.Unreadable[name]; err != nil {
			r.log.WithError(err).WithField("topic", name).Warn("Ignoring a topic's znode until it is repaired")
		} else {
			changed.gone = append(changed.gone, name)
			// It has no watch now, so it must count as new if it is listed again.
			if i, listed := slices.BinarySearch(r.topicNames, name); listed {
				r.topicNames = slices.Delete(r.topicNames, i, i+1)
			}
		}
	}
	return changed, nil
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
		states, err := r.session.PartitionStates(ctx, a.partitions)
		return statesRead{asked: a.partitions, states: states}, err
	case readPolicies:
		return r.readPolicies(ctx, a.topics)
	case writeStates:
		results, err := r.term.WriteStates(ctx, a.writes)
		return statesWritten{asked: a.writes, results: results}, err
	case connect:
		r.outboxes[a.broker.ID] = openOutbox(ctx, a.broker, r.term.Epoch, r.cfg, r.log)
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

// readPolicies allows no unclean election to a topic whose config is unreadable.
func (r *runner) readPolicies(ctx context.Context, topics []string) (event, error) {
	configs, err := r.session.TopicConfigs(ctx, topics)
	if err != nil {
		return nil, err
	}
	unclean := make(map[string]bool, len(topics))
	for _, topic := range topics {
		overrides, found := configs.Found[topic]
		unclean[topic] = found && r.cfg.UncleanElection(overrides)
	}
	return policiesRead{unclean}, nil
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

// purgeNotices deletes the config change notices that were already there at the
// last purge, which takes no trust in ZooKeeper's clock.
func (r *runner) purgeNotices(ctx context.Context) error {
	notices, err := r.watcher.ConfigNotices(ctx)
	if err != nil {
		return err
	}
	var old []string
	for _, name := range notices {
		if _, aged := slices.BinarySearch(r.agingNotices, name); aged {
			old = append(old, name)
		}
	}
	r.agingNotices = notices
	if err = r.term.PurgeConfigNotices(ctx, old); err != nil && !errors.Is(err, zkclient.ErrFenced) {
		r.log.WithError(err).Warn("Cannot delete old config change notices")
		return nil
	}
	return err
}

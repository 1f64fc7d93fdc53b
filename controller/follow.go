package controller

import (
	"context"
	"slices"

	"gregor/controller/admin"
	"gregor/zkclient"
)

// How the runner turns ZooKeeper's watches into events.

// maxDeletionsOnRecord bounds the ids of deleted topics that are kept for brokers that were down.
const maxDeletionsOnRecord = 10_000

func (r *runner) takeOver(ctx context.Context) error {
	err := r.watcher.CheckTerm(ctx, r.term)
	if err != nil {
		return err
	}
	if r.agingNotices, err = r.watcher.ConfigNotices(ctx); err != nil {
		return err
	}
	// A topic that is half deleted must not be taken for a new one.
	if err := r.followDeletions(ctx); err != nil {
		return err
	}
	brokers, err := r.readBrokers(ctx)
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
	if err := r.handle(ctx, tookOver{brokers: brokers, topics: found.topics}); err != nil {
		return err
	}
	return r.follow(ctx, zkclient.Changes{ISRNotices: true, LogDirNotices: true, Reassignments: true, PreferredElection: true})
}

// follow reads what has changed and tells the machine. Brokers come before topics,
// so that a topic placed on a new broker finds it live, and both before requests.
func (r *runner) follow(ctx context.Context, changes zkclient.Changes) error {
	for _, watch := range []struct {
		fired  bool
		follow func(context.Context) error
	}{
		{changes.Controller, func(ctx context.Context) error { return r.watcher.CheckTerm(ctx, r.term) }},
		{changes.Brokers || changes.ConfigNotices, r.followBrokers}, // a broker is drained by a setting
		{changes.LogDirNotices, r.followLogDirs},
		{changes.ISRNotices, r.followISRs},
		{changes.TopicNames || len(changes.Topics) > 0, func(ctx context.Context) error { return r.followTopics(ctx, changes) }},
		{changes.ConfigNotices, r.followConfigs},
		{changes.DeletionMarks, r.followDeletions},
		{changes.Reassignments, r.followReassignments},
		{changes.PreferredElection, r.followPreferredElection},
	} {
		if watch.fired {
			if err := watch.follow(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *runner) followBrokers(ctx context.Context) error {
	brokers, err := r.readBrokers(ctx)
	if err != nil {
		return err
	}
	return r.handle(ctx, brokersChanged{brokers})
}

func (r *runner) readBrokers(ctx context.Context) ([]zkclient.Broker, error) {
	brokers, err := r.watcher.Brokers(ctx)
	if err != nil {
		return nil, err
	}
	return brokers, admin.NoteDrained(ctx, r.session, brokers)
}

func (r *runner) followConfigs(ctx context.Context) error {
	if _, err := r.watcher.ConfigNotices(ctx); err != nil {
		return err
	}
	return r.handle(ctx, configsChanged{})
}

func (r *runner) followLogDirs(ctx context.Context) error {
	return followNotices(ctx, r, r.watcher.LogDirNotices, func(ids []int32) event { return logDirsChanged{ids} })
}

func (r *runner) followISRs(ctx context.Context) error {
	return followNotices(ctx, r, r.watcher.ISRNotices, func(names []zkclient.TopicPartition) event { return isrsChanged{names} })
}

func (r *runner) followPreferredElection(ctx context.Context) error {
	return followNotices(ctx, r, r.watcher.PreferredElection, func(names []zkclient.TopicPartition) event {
		return electionRequested{PreferredElection, names}
	})
}

// followNotices dismisses notices only after acting, so that the next controller misses none.
func followNotices[T any](ctx context.Context, r *runner, read func(context.Context) (zkclient.Notices[T], error), news func([]T) event) error {
	notices, err := read(ctx)
	if err == nil && len(notices.About) > 0 {
		err = r.handle(ctx, news(notices.About))
	}
	if err != nil {
		return err
	}
	return notices.Dismiss(ctx, r.term)
}

func (r *runner) followReassignments(ctx context.Context) error {
	targets, err := r.watcher.Reassignments(ctx)
	if err != nil || targets == nil {
		return err
	}
	return r.handle(ctx, reassignmentsListed{targets})
}

func (r *runner) followDeletions(ctx context.Context) error {
	marked, err := r.watcher.DeletionMarks(ctx)
	if err != nil || len(marked) == 0 {
		return err
	}
	deletions, err := r.term.DeleteTopics(ctx, marked, r.cfg.Settings.DeleteTopics)
	if err != nil {
		return err
	}
	for name, err := range deletions.Refused {
		r.log.WithError(err).WithField("topic", name).Warn("Cannot delete a topic")
	}
	for _, name := range deletions.Kept {
		if _, warned := slices.BinarySearch(r.keptTopics, name); !warned {
			r.log.WithField("topic", name).Warn("Keeping a topic that is marked for deletion, because delete.topic.enable is false")
		}
	}
	r.keptTopics = deletions.Kept
	for name := range deletions.Deleted {
		r.log.WithField("topic", name).Info("Deleted a topic")
	}
	return r.handle(ctx, topicsDeleted{deletions.Deleted})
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
			if err := admin.RaiseTransactionMinISR(ctx, r.session, topic); err != nil {
				r.log.WithError(err).Warn("Cannot raise the transaction log's min.insync.replicas")
			}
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

// purge bounds the record of deleted topics, and deletes the config change notices
// that were already there at the last purge, which takes no trust in ZooKeeper's clock.
func (r *runner) purge(ctx context.Context) error {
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
	if err := r.term.PurgeConfigNotices(ctx, old); err != nil {
		return err
	}
	return r.term.ForgetDeletions(ctx, maxDeletionsOnRecord)
}

package zkclient

import (
	"context"
	"path"
)

// Notices are what brokers have left for the controller, which deletes them once it has acted.
type Notices[T any] struct {
	// About lists what they name. It may repeat itself.
	About []T

	parent string
	names  []string
}

// Dismiss deletes the notices.
func (n Notices[T]) Dismiss(ctx context.Context, term *Term) error {
	return term.removeChildren(ctx, n.parent, n.names)
}

// ISRNotices returns the partitions whose states their leaders want looked at, and watches for more.
func (w *Watcher) ISRNotices(ctx context.Context) (Notices[TopicPartition], error) {
	return readNotices(ctx, w, isrNoticesPath, decodePartitionList)
}

// LogDirNotices returns the brokers whose log dirs have failed or recovered, and watches for more.
func (w *Watcher) LogDirNotices(ctx context.Context) (Notices[int32], error) {
	return readNotices(ctx, w, logDirNoticesPath, func(n node) ([]int32, error) {
		var stored logDirNoticeJSON
		err := n.decode(&stored)
		return []int32{stored.Broker}, err
	})
}

func decodePartitionList(n node) ([]TopicPartition, error) {
	var stored partitionListJSON
	if err := n.decode(&stored); err != nil {
		return nil, err
	}
	partitions := make([]TopicPartition, len(stored.Partitions))
	for i, p := range stored.Partitions {
		partitions[i] = TopicPartition(p)
	}
	return partitions, nil
}

func readNotices[T any](ctx context.Context, w *Watcher, parent string, decode func(node) ([]T, error)) (Notices[T], error) {
	names, err := w.children(ctx, parent)
	if err != nil {
		return Notices[T]{}, err
	}
	batch, err := readEach(ctx, names, func(ctx context.Context, name string) ([]T, error) {
		n, err := w.session.get(ctx, parent+"/"+name)
		if err != nil {
			return nil, err
		}
		return decode(n)
	})
	notices := Notices[T]{parent: parent, names: names}
	for _, name := range names {
		notices.About = append(notices.About, batch.Found[name]...)
		if err := batch.Unreadable[name]; err != nil {
			w.session.log.WithError(err).Warn("Ignoring a notice")
		}
	}
	return notices, err
}

// PreferredElection returns the partitions for which a tool wants their preferred
// leaders, and watches for the next request.
func (w *Watcher) PreferredElection(ctx context.Context) (Notices[TopicPartition], error) {
	n, found, err := w.request(ctx, preferredElectionPath)
	if !found {
		return Notices[TopicPartition]{}, err
	}
	partitions, err := decodePartitionList(n)
	if err != nil {
		w.session.log.WithError(err).Warn("Ignoring a request for a preferred election")
	}
	return Notices[TopicPartition]{About: partitions, parent: path.Dir(n.path), names: []string{path.Base(n.path)}}, nil
}

// request reads and watches a znode under /admin. One that an ACL hides counts as absent.
func (w *Watcher) request(ctx context.Context, path string) (n node, found bool, err error) {
	batch, err := readEach(ctx, []string{path}, w.get)
	if err := batch.Unreadable[path]; err != nil {
		w.session.log.WithError(err).Warn("Ignoring a request that cannot be read")
	}
	n, found = batch.Found[path]
	return n, found, err
}

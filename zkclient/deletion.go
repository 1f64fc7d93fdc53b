package zkclient

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
)

// MarkForDeletion asks the controller to delete a topic. A mark that is already
// there is no error. It fails with ErrNotFound if there is no such topic.
func (s *Session) MarkForDeletion(ctx context.Context, topic string) error {
	_, err := s.commitUnderBase(ctx, checkOp(topicPath(topic), anyVersion), createOp(deletionMarkPath(topic), nil))
	switch {
	case isTaken(err):
		return nil
	case isConflict(err):
		return fmt.Errorf("topic %q is %w", topic, ErrNotFound)
	}
	return err
}

// AwaitDeletion blocks for as long as a topic is marked for deletion.
func (s *Session) AwaitDeletion(ctx context.Context, topic string) error {
	w := s.NewWatcher()
	defer w.Close()
	for {
		_, err := w.getIfPresent(ctx, deletionMarkPath(topic))
		if isAbsent(err) {
			return nil
		}
		if err == nil {
			err = w.wait(ctx)
		}
		if err != nil {
			return err
		}
	}
}

// DeletionMarks returns the names of the topics that are marked for deletion, sorted.
func (s *Session) DeletionMarks(ctx context.Context) ([]string, error) {
	return s.children(ctx, deletionMarksPath)
}

// DeletionMarks is Session.DeletionMarks with a watch.
func (w *Watcher) DeletionMarks(ctx context.Context) ([]string, error) {
	return w.children(ctx, deletionMarksPath)
}

// Deletions says what became of the topics given to DeleteTopics.
type Deletions struct {
	// Deleted holds the ids of the topics that are gone. One that had no id has zero.
	Deleted map[string]UUID
	// Kept lists the topics that stay, marked, because deletion is not enabled.
	Kept    []string
	Refused map[string]error
}

// DeleteTopics removes marked topics with their states, configs and marks. Each id
// goes on record first, so that a broker which was down knows to delete its logs.
// Unless enabled, it only finishes deletions that are on record, and removes marks
// that name no topic, which would otherwise strike the next topic of that name.
func (t *Term) DeleteTopics(ctx context.Context, marked []string, enabled bool) (Deletions, error) {
	s := t.session
	topics, err := readEach(ctx, marked, s.topicID)
	if err != nil {
		return Deletions{}, err
	}
	recorded, err := s.DeletedTopics(ctx, slices.Collect(maps.Values(topics.Found)))
	if err != nil {
		return Deletions{}, err
	}
	d := Deletions{Deleted: topics.Found, Refused: topics.Unreadable}
	var strays []string
	records := map[string][]op{}
	for _, name := range marked {
		switch id, found := topics.Found[name]; {
		case !found && d.Refused[name] == nil:
			strays = append(strays, name)
		case !found || recorded[id]:
		case !enabled:
			d.Kept = append(d.Kept, name)
			delete(d.Deleted, name)
		case !id.IsZero():
			records[name] = []op{createOp(deletedTopicPath(id), encode(deletedTopicJSON{Version: 1, Topic: name}))}
		}
	}
	if err := t.removeChildren(ctx, deletionMarksPath, strays); err != nil {
		return Deletions{}, err
	}
	refused, err := t.commitByName(ctx, records)
	if err != nil {
		return Deletions{}, err
	}
	d.refuse(refused)
	return d, t.removeTopics(ctx, d)
}

type deletedTopicJSON struct {
	Version int    `json:"version"`
	Topic   string `json:"topic"`
}

// refuse passes over a record that exists, since only the reply to its write was lost.
func (d Deletions) refuse(errs map[string]error) {
	for name, err := range errs {
		if !isTaken(err) {
			d.Refused[name] = err
			delete(d.Deleted, name)
		}
	}
}

// LiveTopicIDs returns the ids of those of the topics that exist and whose deletion
// has not begun. It sees every write that came before, so an absent topic is truly gone.
func (s *Session) LiveTopicIDs(ctx context.Context, names []string) (Batch[string, UUID], error) {
	if err := s.catchUp(ctx); err != nil {
		return Batch[string, UUID]{}, err
	}
	topics, err := readEach(ctx, names, s.topicID)
	if err != nil {
		return topics, err
	}
	deleted, err := s.DeletedTopics(ctx, slices.Collect(maps.Values(topics.Found)))
	maps.DeleteFunc(topics.Found, func(_ string, id UUID) bool { return deleted[id] })
	return topics, err
}

// topicID finds the id even of a topic that is malformed, or that an old tool has rewritten.
func (s *Session) topicID(ctx context.Context, name string) (UUID, error) {
	n, err := s.get(ctx, topicPath(name))
	if err != nil {
		return UUID{}, err
	}
	var stored topicJSON
	if n.decode(&stored) == nil && !stored.ID.IsZero() {
		return stored.ID, nil
	}
	var former topicIDCopy
	if n, err = s.get(ctx, partitionsPath(name)); err != nil && !isAbsent(err) {
		return UUID{}, err
	}
	_ = n.decode(&former) // Kafka leaves it empty
	return former.ID, nil
}

// removeTopics takes the znodes of d's topics away from the leaves up. A topic's
// own goes last, together with its mark, so that the next controller can go on.
func (t *Term) removeTopics(ctx context.Context, d Deletions) error {
	s := t.session
	for left, attempt := slices.Sorted(maps.Keys(d.Deleted)), 1; len(left) > 0; attempt++ {
		trees, err := readEach(ctx, left, func(ctx context.Context, name string) ([][]op, error) {
			return s.topicRemoval(ctx, name, d.Deleted[name])
		})
		if err != nil {
			return err
		}
		d.refuse(trees.Unreadable)
		var changes [][]op
		var owners []string
		for _, name := range left {
			for _, change := range trees.Found[name] {
				changes, owners = append(changes, change), append(owners, name)
			}
		}
		outcomes, err := t.commitEach(ctx, changes)
		if err != nil {
			return err
		}
		left = nil
		for i, outcome := range outcomes {
			if outcome.err != nil && !isConflict(outcome.err) && (!isNotEmpty(outcome.err) || attempt >= maxAttempts) {
				d.refuse(map[string]error{owners[i]: outcome.err})
			} else if !outcome.applied {
				left = append(left, owners[i])
			}
		}
		left = slices.DeleteFunc(slices.Compact(left), func(name string) bool { return d.Refused[name] != nil })
	}
	return nil
}

// topicRemoval returns the changes that remove a topic, in order, or ErrNotFound if it is gone.
func (s *Session) topicRemoval(ctx context.Context, name string, id UUID) ([][]op, error) {
	present, err := s.topicID(ctx, name)
	if err != nil {
		return nil, err
	}
	belongings, err := readEach(ctx, []string{deletionMarkPath(name), topicConfigPath(name)}, s.get)
	if err != nil {
		return nil, err
	}
	if _, marked := belongings.Found[deletionMarkPath(name)]; !marked && (present != id || id.IsZero()) {
		return nil, ErrNotFound // another topic has taken the name
	}
	paths, err := s.subtrees(ctx, topicPath(name))
	if err != nil {
		return nil, err
	}
	changes := make([][]op, len(paths))
	for i, path := range paths {
		changes[i] = []op{deleteOp(path, anyVersion)}
	}
	for path := range belongings.Found {
		changes[0] = append(changes[0], deleteOp(path, anyVersion))
	}
	slices.Reverse(changes)
	return changes, nil
}

// ForgetDeletions drops all but the newest keep ids from the record of deleted
// topics. A broker that still has logs of a forgotten topic sets them aside.
func (t *Term) ForgetDeletions(ctx context.Context, keep int) error {
	names, err := t.session.children(ctx, deletedTopicsPath)
	if err != nil || len(names) <= keep {
		return err
	}
	records, err := readEach(ctx, names, func(ctx context.Context, name string) (int64, error) {
		n, err := t.session.get(ctx, deletedTopicsPath+"/"+name)
		return n.stat.Czxid, err
	})
	if err != nil {
		return err
	}
	slices.SortFunc(names, func(a, b string) int { return cmp.Compare(records.Found[a], records.Found[b]) })
	return t.removeChildren(ctx, deletedTopicsPath, names[:len(names)-keep])
}

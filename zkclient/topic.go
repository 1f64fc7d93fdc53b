package zkclient

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
)

// Topic is a topic's id and replica assignment.
type Topic struct {
	Name string
	// ID is zero if a tool older than Kafka 2.8 wrote the topic and the controller
	// has not yet given it one.
	ID UUID
	// Replicas holds the brokers of each partition, preferred leader first.
	Replicas [][]int32
	// Adding and Removing hold, by partition, those of Replicas that a reassignment is moving.
	Adding, Removing map[int32][]int32
	// Grows says that the topic is to gain replicas as brokers join, up to the default factor.
	Grows bool
	// CreatedAt is the zxid that created the topic. It tells a topic from an
	// earlier one of the same name even without an id.
	CreatedAt int64

	version int32
	fields  map[string]json.RawMessage // as read, so that a rewrite keeps what we do not know
}

// topicVersionWithID is the version of the JSON from Kafka 2.8 on.
const topicVersionWithID = 3

type topicJSON struct {
	Version    int                `json:"version"`
	ID         UUID               `json:"topic_id"`
	Partitions map[string][]int32 `json:"partitions"`
	Adding     map[int32][]int32  `json:"adding_replicas"`
	Removing   map[int32][]int32  `json:"removing_replicas"`
	Grows      bool               `json:"gregor_grows"`
}

func encodeTopic(t Topic) []byte {
	fields := map[string]json.RawMessage{
		"version":           encode(topicVersionWithID),
		"adding_replicas":   json.RawMessage("{}"),
		"removing_replicas": json.RawMessage("{}"),
	}
	maps.Copy(fields, t.fields)
	if len(t.Adding) > 0 {
		fields["adding_replicas"] = encode(t.Adding)
	}
	if len(t.Removing) > 0 {
		fields["removing_replicas"] = encode(t.Removing)
	}
	if t.Grows {
		fields["gregor_grows"] = encode(true)
	}
	if !t.ID.IsZero() {
		fields["topic_id"] = encode(t.ID)
	}
	partitions := make(map[string][]int32, len(t.Replicas))
	for partition, replicas := range t.Replicas {
		partitions[decimal(int32(partition))] = replicas
	}
	fields["partitions"] = encode(partitions)
	return encode(fields)
}

func decodeTopic(name string, n node) (Topic, error) {
	t := Topic{Name: name, CreatedAt: n.stat.Czxid, version: n.stat.Version}
	var stored topicJSON
	if err := n.decode(&stored); err != nil {
		return Topic{}, err
	}
	if err := n.decode(&t.fields); err != nil {
		return Topic{}, err
	}
	for _, known := range []string{"partitions", "adding_replicas", "removing_replicas", "gregor_grows"} {
		delete(t.fields, known)
	}
	if stored.Version < topicVersionWithID {
		delete(t.fields, "version")
	}
	if len(stored.Partitions) == 0 {
		return Topic{}, n.malformed("it has no partitions")
	}
	t.ID, t.Replicas = stored.ID, make([][]int32, len(stored.Partitions))
	t.Adding, t.Removing, t.Grows = stored.Adding, stored.Removing, stored.Grows
	for partition := range t.Replicas {
		t.Replicas[partition] = stored.Partitions[decimal(int32(partition))]
		if err := CheckReplicas(t.Replicas[partition]); err != nil {
			return Topic{}, n.malformed("partition %d %w", partition, err)
		}
		if a := t.Assignment(int32(partition)); len(a.Target()) == 0 || len(a.Origin()) == 0 {
			return Topic{}, n.malformed("all replicas of partition %d are being added, or all removed", partition)
		}
	}
	return t, nil
}

// CheckReplicas says what, if anything, is wrong with one partition's replicas,
// in words that follow the partition's name.
func CheckReplicas(replicas []int32) error {
	sorted := slices.Sorted(slices.Values(replicas))
	switch {
	case len(sorted) == 0:
		return errors.New("has no replicas")
	case sorted[0] < 0:
		return fmt.Errorf("names the negative broker id %d", sorted[0])
	case len(slices.Compact(sorted)) < len(replicas):
		return errors.New("names a broker twice")
	}
	return nil
}

// TopicNames returns the names of all topics, sorted.
func (s *Session) TopicNames(ctx context.Context) ([]string, error) {
	return s.children(ctx, topicsPath)
}

// TopicNames is Session.TopicNames with a watch.
func (w *Watcher) TopicNames(ctx context.Context) ([]string, error) {
	return w.children(ctx, topicsPath)
}

// Topic returns one topic, or ErrNotFound.
func (s *Session) Topic(ctx context.Context, name string) (Topic, error) {
	return readTopic(ctx, s.get, name)
}

// Topics reads the named topics.
func (s *Session) Topics(ctx context.Context, names []string) (Batch[string, Topic], error) {
	return readTopics(ctx, s.get, names)
}

// Topics is Session.Topics with a watch on each that exists.
func (w *Watcher) Topics(ctx context.Context, names []string) (Batch[string, Topic], error) {
	return readTopics(ctx, w.getIfPresent, names)
}

type getter func(ctx context.Context, path string) (node, error)

func readTopic(ctx context.Context, get getter, name string) (Topic, error) {
	n, err := get(ctx, topicPath(name))
	if err != nil {
		return Topic{}, err
	}
	return decodeTopic(name, n)
}

func readTopics(ctx context.Context, get getter, names []string) (Batch[string, Topic], error) {
	return readEach(ctx, names, func(ctx context.Context, name string) (Topic, error) {
		return readTopic(ctx, get, name)
	})
}

// CheckTopicSize returns ErrTooLarge if the topic and its config do not fit one write.
func (s *Session) CheckTopicSize(topic Topic, config map[string]string) error {
	return s.checkSize(createTopicOps(topic, config, NoVersion))
}

func createTopicOps(topic Topic, config map[string]string, configVersion int32) []op {
	return []op{
		putOp(topicConfigPath(topic.Name), encodeConfig(config), configVersion),
		createOp(topicPath(topic.Name), encodeTopic(topic)),
	}
}

// CreateTopic writes a topic, which must have a fresh id, together with its
// config, replacing any config left by an earlier topic of that name. It fails
// with ErrExists or ErrTooLarge.
func (s *Session) CreateTopic(ctx context.Context, topic Topic, config map[string]string) error {
	for configVersion := NoVersion; ; {
		_, err := s.commitUnderBase(ctx, createTopicOps(topic, config, configVersion)...)
		if !isConflict(err) {
			return err
		}
		n, err := s.get(ctx, topicPath(topic.Name))
		if err == nil {
			if present, err := decodeTopic(topic.Name, n); err == nil && present.ID == topic.ID {
				return nil // only the reply was lost
			}
			return fmt.Errorf("topic %q is %w", topic.Name, ErrExists)
		}
		if !isAbsent(err) {
			return err
		}
		if configVersion, err = s.version(ctx, topicConfigPath(topic.Name)); err != nil {
			return err
		}
	}
}

// UpdateTopic writes back a topic that was read and then changed. It fails with
// ErrChanged if someone else wrote or removed it meanwhile, or with ErrTooLarge.
func (s *Session) UpdateTopic(ctx context.Context, topic Topic) error {
	path, data := topicPath(topic.Name), encodeTopic(topic)
	changed := fmt.Errorf("topic %q has %w", topic.Name, ErrChanged)
	// A version alone does not tell this topic from a new one of the same name.
	n, err := s.get(ctx, path)
	if err == nil {
		if n.stat.Czxid != topic.CreatedAt || n.stat.Version != topic.version {
			return changed
		}
		if _, err = s.commit(ctx, setOp(path, data, topic.version)); !isConflict(err) {
			return err
		}
		if n, err = s.get(ctx, path); err == nil && bytes.Equal(n.data, data) {
			return nil // only the reply was lost
		}
	}
	if err != nil && !isAbsent(err) {
		return err
	}
	return changed
}

// topicIDCopy is the data of a topic's "partitions" znode, which Kafka leaves
// empty. Tools older than 2.8 drop the id when they rewrite a topic, and under a
// new id its logs would look like another topic's.
type topicIDCopy struct {
	ID UUID `json:"gregor_topic_id"`
}

// AdoptTopics writes ids into topics that were read without one: the ID that the
// caller has filled in, else the one that the topic had before, else a fresh one.
// A topic that changed meanwhile is left alone, so read them all again. It
// returns the topics that cannot be written.
func (t *Term) AdoptTopics(ctx context.Context, topics []Topic) (refused map[string]error, err error) {
	names := make([]string, len(topics))
	for i, topic := range topics {
		names[i] = topic.Name
	}
	copies, err := readEach(ctx, names, func(ctx context.Context, name string) (node, error) {
		return t.session.get(ctx, partitionsPath(name))
	})
	if err != nil {
		return nil, err
	}
	changes := make([][]op, len(topics))
	for i, topic := range topics {
		n, hasCopy := copies.Found[topic.Name]
		if former := (topicIDCopy{}); topic.ID.IsZero() && n.decode(&former) == nil {
			topic.ID = former.ID
		}
		if topic.ID.IsZero() {
			topic.ID = NewUUID()
		}
		changes[i] = []op{setOp(topicPath(topic.Name), encodeTopic(topic), topic.version)}
		if hasCopy {
			changes[i] = append(changes[i], setOp(n.path, encode(topicIDCopy{topic.ID}), n.stat.Version))
		}
	}
	outcomes, err := t.commitEach(ctx, changes)
	if err != nil {
		return nil, err
	}
	refused = map[string]error{}
	for i, outcome := range outcomes {
		if outcome.err != nil && !isConflict(outcome.err) {
			refused[names[i]] = outcome.err
		}
	}
	return refused, nil
}

package group

import (
	"errors"

	"gregor/protocol"
	"gregor/protocol/record"
)

// Replay implements coordinator.Shard.
func (s *shard) Replay(h record.Header, entry []byte) error {
	if h.Control {
		marker, err := record.ParseMarker(entry)
		if err == nil {
			s.endTransaction(h.ProducerID, marker.Commit)
		} else if !errors.Is(err, record.ErrNoMarker) {
			return err
		}
		return nil
	}
	var g *group
	for r, err := range record.Records(entry) {
		if err != nil {
			return err
		}
		key, err := parseKey(r.Key)
		if err != nil {
			return err
		}
		if key.version < 0 || key.version > groupKeyVersion {
			continue // of a later kind of group
		}
		if g == nil || g.id != string(key.group) || g.state == Dead {
			if g = s.groups[string(key.group)]; g == nil {
				g = s.group(string(key.group))
			}
		}
		if err := s.replayRecord(&h, g, &key, &r); err != nil {
			return err
		}
	}
	return nil
}

func (s *shard) replayRecord(h *record.Header, g *group, key *storedKey, r *record.Record) error {
	switch {
	case key.version == groupKeyVersion && r.Value != nil:
		return g.restore(r)
	case key.version == groupKeyVersion:
		g.machine = newMachine(&s.around, g.id)
		s.forgetIfUnused(g)
	case r.Value == nil:
		g.erase(protocol.TopicPartition{Topic: string(key.topic), Partition: key.partition})
		s.forgetIfUnused(g)
	default:
		stored, err := parseOffset(r)
		if err != nil {
			return err
		}
		o := offset{key.partition, stored.leaderEpoch, stored.next, stored.committedAt, share(s, key.topic, stored.topicID, stored.metadata, stored.expiresAt)}
		if h.Transactional {
			s.hold(g, h.ProducerID, o)
		} else {
			g.put(o)
		}
	}
	return nil
}

// share returns the details of an offset, and allocates only where they differ from the last one's.
func share[Text string | []byte](s *shard, topicName Text, topicID protocol.TopicID, metadata Text, expiresAt int64) *details {
	var d details
	if s.recent != nil {
		d = *s.recent
	}
	if d.topic == nil || d.topic.name != string(topicName) || d.topic.id != topicID {
		if d.topic = s.topics[topic{string(topicName), topicID}]; d.topic == nil {
			d.topic = s.addTopic(topic{string(topicName), topicID})
		}
	}
	if d.expiresAt = expiresAt; d.metadata != string(metadata) {
		d.metadata = string(metadata)
	}
	if s.recent == nil || d != *s.recent {
		s.recent = new(d)
	}
	return s.recent
}

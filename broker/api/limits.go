package api

import (
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/broker/metadata"
	"gregor/broker/network"
	"gregor/controller/admin"
	"gregor/protocol"
)

const (
	// conversionFactor is the memory that converting takes for each byte of records: as stored, converted and encoded.
	conversionFactor = 3
	// metadataPartitionBytes is what one partition takes in a Metadata response, built and encoded.
	metadataPartitionBytes = 256
)

// trim drops the buffers that the session keeps from request to request, but for any that are in use.
func (s *session) trim() bool {
	f, q := &s.fetch, &s.produces
	f.request, f.response, f.set.single, s.commits = kmsg.FetchRequest{}, protocol.FetchResponse{}, nil, nil
	if f.set.id == 0 {
		f.set.active = nil
	}
	idle := q.idle()
	q.request, q.staged, q.spare, q.sorted, q.group, q.unchecked = protocol.ProduceRequest{}, nil, nil, nil, nil, nil
	if idle {
		q.response, q.pending = kmsg.ProduceResponse{}, nil
	}
	return idle
}

// maxConvertedBytes bounds the records of a converted response. Unless memory is
// ample that keeps it from being a large claim, of which one slow reader would hold up the rest.
func (s *session) maxConvertedBytes() int {
	return min(int(s.Settings.FetchMaxConvertedBytes), int(network.OrdinaryClaim(s.Settings.QueuedMaxResponseBytes)/conversionFactor))
}

// reserveConversion waits for the memory to convert as much as the fetch can return.
func (s *session) reserveConversion() error {
	f, wanted := &s.fetch, 0
	for _, it := range f.set.active {
		wanted += max(0, int(it.maxBytes))
	}
	// The first batch is converted whole, however little is asked for.
	const usualBatchBytes = 1 << 20
	err := s.conn.ReserveResponse(conversionFactor * max(min(wanted, int(f.request.MaxBytes), s.maxConvertedBytes()), usualBatchBytes))
	f.reserved = err == nil
	return err
}

// dropConversions gives back what a look has converted, which a wait must not hold.
func (s *session) dropConversions() {
	if s.fetch.reserved {
		for _, it := range s.fetch.set.active {
			it.answer.Converted = nil
		}
		s.conn.TrimResponse(0)
	}
}

// reserveMetadata waits for the memory to describe these topics.
func (s *session) reserveMetadata(topics []*metadata.Topic) error {
	entries := len(topics)
	for _, topic := range topics {
		entries += len(topic.Partitions)
	}
	return s.conn.ReserveResponse(entries * metadataPartitionBytes)
}

// fetchSessions counts the fetch sessions of all connections, and the partitions in them.
type fetchSessions struct{ sessions, partitions atomic.Int64 }

// sessionShare is what one connection's session adds to those counts.
type sessionShare struct {
	of         *fetchSessions
	partitions int64
}

func (share *sessionShare) release() {
	if share.of != nil {
		share.of.sessions.Add(-1)
		share.of.partitions.Add(-share.partitions)
		*share = sessionShare{}
	}
}

func (f *fetchState) endSession() {
	if f.share.release(); f.set.id != 0 {
		f.set.close()
		f.set.active = nil
	}
}

// limitFetchSession keeps the session within the limits, before a fetch that names this many partitions.
// Past them a new session is not opened and a growing one is ended: either way the consumer goes on without.
// Followers cannot, so theirs are bounded only one by one.
func (s *session) limitFetchSession(named int, follower bool) error {
	f := &s.fetch
	opens := f.request.Version >= firstSessionFetch && f.request.SessionEpoch == protocol.NewSessionEpoch
	if continues := f.set.id != 0 && f.request.SessionEpoch > protocol.NewSessionEpoch; !continues {
		if f.endSession(); !opens {
			return nil
		}
	}
	// A name that no topic can have may be long, and a session would keep it.
	partitions, oddNames := named, false
	if !opens {
		partitions = len(f.set.byKey)
	}
	for i := range f.request.Topics {
		topic := &f.request.Topics[i]
		oddNames = oddNames || !follower && admin.CheckTopicName(topic.Topic) != nil
		for j := 0; !opens && j < len(topic.Partitions); j++ {
			if f.set.byKey[fetchKey{protocol.TopicPartition{Topic: topic.Topic, Partition: topic.Partitions[j].Partition}, topic.TopicID}] == nil {
				partitions++
			}
		}
	}
	if most := s.Settings.MaxRequestElements; follower && partitions > most {
		return protocol.PastLimit("request.max.elements", "a follower's fetch session has more than %d partitions", most)
	}
	if follower || !oddNames && s.resizeShare(int64(partitions)) {
		return nil
	}
	if f.endSession(); opens {
		f.request.SessionEpoch = protocol.NoSessionEpoch
	}
	return nil
}

func (s *session) resizeShare(partitions int64) bool {
	share, all, limits := &s.fetch.share, &s.fetchSessions, s.Settings
	var refusal error
	if share.of == nil {
		if share.of = all; all.sessions.Add(1) > int64(limits.FetchSessions) {
			refusal = protocol.PastLimit("max.incremental.fetch.session.cache.slots", "the limit of %d sessions is reached", limits.FetchSessions)
		}
	}
	// A session keeps the memory of partitions that it has forgotten, and so keeps its share.
	if growth := partitions - share.partitions; growth > 0 {
		if share.partitions = partitions; all.partitions.Add(growth) > int64(limits.FetchSessionPartitions) {
			refusal = protocol.PastLimit("max.incremental.fetch.session.partitions", "sessions would hold more than %d partitions", limits.FetchSessionPartitions)
		}
	}
	if refusal != nil {
		s.conn.Warn("A consumer fetches without a session", refusal)
	}
	return refusal == nil
}

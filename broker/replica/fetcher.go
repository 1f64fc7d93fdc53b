package replica

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/protocol"
)

// commitWaitMillis shortens the wait of the fetch that follows records. A leader wakes
// no follower for a commit, and one that may have to take over should soon know of it.
const commitWaitMillis = 20

// fetcher copies partitions from one leader over two connections.
//
// The first carries an incremental fetch session, whose requests name only the
// partitions that have moved, and wait at the leader while there is nothing to
// copy. The second carries what cannot wait for that answer: word of a finished
// sync or cleaning, or an empty request that ends the wait so that partitions can be added.
type fetcher struct {
	manager *Manager
	source  source
	cancel  context.CancelFunc

	mu      sync.Mutex
	members map[Key]*following
	paused  map[*following]*time.Timer

	// changed has the partitions that the next request must name, or drop from the session.
	changed *queue[Key]
	added   signal
	synced  *queue[*following]
}

func newFetcher(m *Manager, from source) *fetcher {
	return &fetcher{
		manager: m, source: from, members: map[Key]*following{}, paused: map[*following]*time.Timer{},
		changed: newQueue[Key](), added: newSignal(), synced: newQueue[*following](),
	}
}

func (f *fetcher) add(member *following) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.members[member.partition.key()] = member
	f.changed.add(member.partition.key())
	f.added.raise()
}

// remove returns how many members are left.
func (f *fetcher) remove(member *following) int {
	f.mu.Lock()
	defer f.mu.Unlock()
	if timer := f.paused[member]; timer != nil {
		timer.Stop()
		delete(f.paused, member)
	}
	if key := member.partition.key(); f.members[key] == member {
		delete(f.members, key)
		f.changed.add(key)
	}
	return len(f.members)
}

// pause leaves one partition out for a while. The others go on.
func (f *fetcher) pause(member *following, d time.Duration) {
	f.mu.Lock()
	defer f.mu.Unlock()
	key := member.partition.key()
	if f.members[key] != member {
		return
	}
	f.changed.add(key)
	f.paused[member] = time.AfterFunc(d, func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		delete(f.paused, member)
		f.changed.add(key)
		f.added.raise()
	})
}

// wanted returns the member to fetch under this key, or nil.
func (f *fetcher) wanted(key Key) *following {
	f.mu.Lock()
	defer f.mu.Unlock()
	if member := f.members[key]; f.paused[member] == nil {
		return member
	}
	return nil
}

// session is the follower's half of an incremental fetch session.
type session struct {
	id, epoch int32
	// named has the partitions that the leader holds, as it last heard of them.
	named map[Key]*following
	keys  []Key
	// copying says that the last response had records.
	copying bool
}

// fetch is the main loop.
func (f *fetcher) fetch(ctx context.Context) {
	link := link{fetcher: f}
	defer link.hangUp()
	s := session{named: map[Key]*following{}}
	for ctx.Err() == nil {
		response, err := link.exchange(ctx, f.nextRequest(&s))
		if err != nil {
			for key := range s.named {
				f.changed.add(key)
			}
			s = session{named: map[Key]*following{}}
			if link.recover(ctx) {
				f.manager.options.Logger.WithError(err).Warnf("Cannot copy from broker %d; still trying", f.source.brokerID)
			}
			continue
		}
		s.id, s.epoch, s.copying = response.SessionID, protocol.NextSessionEpoch(s.epoch), false
		for i := range response.Topics {
			topic := &response.Topics[i]
			for j := range topic.Partitions {
				if member := s.named[Key{topic.TopicID, topic.Partitions[j].Partition}]; member != nil {
					s.copying = s.copying || len(topic.Partitions[j].RecordBatches) > 0
					f.receive(member, &topic.Partitions[j])
				}
			}
		}
	}
}

func (f *fetcher) nextRequest(s *session) *kmsg.FetchRequest {
	settings := &f.manager.options.Replication
	request := f.newRequest()
	request.SessionID, request.SessionEpoch, request.MinBytes = s.id, s.epoch, 1
	request.MaxWaitMillis, request.MaxBytes = int32(settings.FetchWait.Milliseconds()), settings.ResponseMaxBytes
	if s.copying {
		request.MaxWaitMillis = min(request.MaxWaitMillis, commitWaitMillis)
	}
	s.keys = f.changed.take(s.keys[:0])
	slices.SortFunc(s.keys, compareKeys)
	for _, key := range s.keys {
		member, maxBytes := f.wanted(key), int(settings.PartitionMaxBytes)
		if member != nil && member.throttled() {
			var pause time.Duration
			if maxBytes, pause = f.manager.followerThrottle.allow(maxBytes); pause > 0 {
				f.pause(member, pause)
				member = nil
			}
		}
		if member != nil && name(request, member, int32(maxBytes)) {
			s.named[key] = member
		} else if s.named[key] != nil {
			delete(s.named, key)
			request.ForgottenTopics = append(request.ForgottenTopics, kmsg.FetchRequestForgottenTopic{TopicID: key.TopicID, Partitions: []int32{key.Partition}})
		}
	}
	return request
}

func compareKeys(a, b Key) int {
	return cmp.Or(bytes.Compare(a.TopicID[:], b.TopicID[:]), cmp.Compare(a.Partition, b.Partition))
}

func (f *fetcher) newRequest() *kmsg.FetchRequest {
	request := kmsg.NewPtrFetchRequest()
	request.ReplicaState.ID, request.ReplicaState.Epoch = f.manager.options.BrokerID, f.manager.options.BrokerEpoch()
	return request
}

// name adds a partition's position to a request, and reports false if it no longer follows.
func name(request *kmsg.FetchRequest, member *following, maxBytes int32) bool {
	at, following := member.position()
	if !following {
		return false
	}
	key := member.partition.key()
	wanted := kmsg.NewFetchRequestTopicPartition()
	wanted.Partition, wanted.PartitionMaxBytes, wanted.CurrentLeaderEpoch = key.Partition, maxBytes, at.LeaderEpoch
	wanted.FetchOffset, wanted.LastFetchedEpoch, wanted.LogStartOffset = at.End, at.LastEpoch, at.Start
	protocol.SetSyncedOffset(&wanted, at.Synced)
	protocol.SetCleanedOffset(&wanted, at.Cleaned)
	if n := len(request.Topics); n == 0 || request.Topics[n-1].TopicID != key.TopicID {
		request.Topics = append(request.Topics, kmsg.FetchRequestTopic{TopicID: key.TopicID})
	}
	topic := &request.Topics[len(request.Topics)-1]
	topic.Partitions = append(topic.Partitions, wanted)
	return true
}

// receive keeps one partition's trouble from the others.
func (f *fetcher) receive(member *following, answer *kmsg.FetchResponseTopicPartition) {
	throttled := member.throttled()
	moved, err := member.apply(answer)
	if throttled {
		f.manager.followerThrottle.record(len(answer.RecordBatches))
	}
	if err == nil {
		if member.backoff, member.lastCode = 0, protocol.None; moved {
			f.changed.add(member.partition.key())
		}
		return
	}
	f.pause(member, member.backoff.next(f.manager.options.Replication.MaxBackoff))
	switch code := protocol.CodeOf(err); code {
	case member.lastCode:
	case protocol.NotLeaderOrFollower, protocol.FencedLeaderEpoch, protocol.UnknownLeaderEpoch, protocol.UnknownTopicID, protocol.StaleBrokerEpoch:
		// One of the two brokers has yet to hear from the controller.
	case protocol.KafkaStorageError:
		// The broker whose disk it is has said so, once for all its partitions.
	default:
		member.lastCode = code
		member.partition.logger().WithError(err).Errorf("Cannot copy from broker %d; still trying", f.source.brokerID)
	}
}

// report is the loop of the second connection.
func (f *fetcher) report(ctx context.Context) {
	link := link{fetcher: f}
	defer link.hangUp()
	var members []*following
	for {
		members = members[:0]
		select {
		case <-f.added:
		case <-f.synced.ready:
			if members = f.synced.take(members); len(members) == 0 {
				continue
			}
			slices.SortFunc(members, func(a, b *following) int { return compareKeys(a.partition.key(), b.partition.key()) })
		case <-ctx.Done():
			return
		}
		request := f.newRequest()
		request.SessionEpoch, request.MaxBytes = protocol.NoSessionEpoch, 0
		for _, member := range members {
			name(request, member, 0)
		}
		if _, err := link.exchange(ctx, request); err != nil {
			link.recover(ctx) // the main loop does the complaining
			for _, member := range members {
				f.synced.add(member)
			}
		}
	}
}

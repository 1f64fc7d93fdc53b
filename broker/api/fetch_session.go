package api

import (
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/broker/replica"
	"gregor/protocol"
)

// fetchSet is the partitions of a fetch: of one request, or of an incremental fetch session.
//
// A connection has at most one session, which ends with it, so clients cannot evict
// each other's. A session observes its partitions between requests, and a request looks only
// at those that it names or that have changed: an idle partition costs it nothing.
type fetchSet struct {
	// id is zero unless this is a session.
	id, nextEpoch int32
	follower      bool
	byKey         map[fetchKey]*fetchItem
	// active has the items that this request looks at, in the order in which they get their turn.
	active []*fetchItem
	// single holds the items of a request without a session.
	single []fetchItem

	wake    replica.Watcher
	mu      sync.Mutex
	changed []*fetchItem
}

// fetchKey has the topic's name for a client, and its id for a follower.
type fetchKey struct {
	protocol.TopicPartition
	topicID protocol.TopicID
}

type fetchItem struct {
	set *fetchSet
	fetchKey
	offset                int64
	maxBytes, leaderEpoch int32

	// partition is nil if the broker hosts none such.
	partition, observed *replica.Partition
	// refusal and diverging answer a follower until it names the partition again.
	refusal   error
	diverging *protocol.EpochEnd

	answer protocol.FetchPartition
	// more says that records were left behind.
	more, throttled bool
	told            partitionNews

	isActive, forgotten bool
	isChanged           atomic.Bool
}

// partitionNews is what a session repeats only when it changes.
type partitionNews struct {
	highWatermark, lastStable, start, syncTo int64
	cleaning                                 protocol.Cleaning
}

var nothingTold = partitionNews{start: math.MinInt64}

func (it *fetchItem) news() partitionNews {
	return partitionNews{it.answer.HighWatermark, it.answer.LastStableOffset, it.answer.LogStartOffset, it.answer.SyncTo, it.answer.Cleaning}
}

// eventful reports whether the answer must be sent whatever was sent before.
func (it *fetchItem) eventful() bool {
	return it.answer.RecordBytes() > 0 || it.answer.Code != protocol.None || it.answer.Diverging != nil
}

// Changed implements replica.Observer.
func (it *fetchItem) Changed(wake bool) {
	if set := it.set; set.id != 0 && !it.isChanged.Swap(true) {
		set.mu.Lock()
		set.changed = append(set.changed, it)
		set.mu.Unlock()
	}
	it.set.wake.Changed(wake)
}

// observe makes p, or with nil nothing, the partition that the item hears from.
func (it *fetchItem) observe(p *replica.Partition) {
	if it.observed == p {
		return
	}
	if it.observed != nil {
		it.observed.Forget(it)
	}
	if it.observed = p; p != nil {
		p.Observe(it, it.set.follower)
	}
}

// begin prepares the set for a request that names this many partitions, or says why it cannot continue the session.
func (set *fetchSet) begin(request *kmsg.FetchRequest, named int, follower bool) protocol.Code {
	switch epoch := request.SessionEpoch; {
	case epoch == protocol.NewSessionEpoch && request.Version >= firstSessionFetch:
		set.close()
		set.id, set.follower, set.byKey = 1+rand.Int32N(math.MaxInt32), follower, make(map[fetchKey]*fetchItem, named)
	case epoch <= protocol.NewSessionEpoch:
		set.close()
		set.follower, set.single = follower, slices.Grow(set.single[:0], named)
	case set.id == 0 || request.SessionID != set.id || follower != set.follower:
		return protocol.FetchSessionIDNotFound
	case epoch != set.nextEpoch:
		return protocol.InvalidFetchSessionEpoch
	}
	set.nextEpoch = protocol.NextSessionEpoch(request.SessionEpoch)
	return protocol.None
}

// name returns the item for a partition that the request names.
func (set *fetchSet) name(key fetchKey) *fetchItem {
	it := set.byKey[key]
	if it == nil {
		if set.id == 0 {
			set.single = extend(set.single)
			it = &set.single[len(set.single)-1]
		} else {
			it = new(fetchItem)
			set.byKey[key] = it
		}
		*it = fetchItem{set: set, fetchKey: key, told: nothingTold}
	}
	set.activate(it)
	return it
}

func (set *fetchSet) activate(it *fetchItem) {
	if !it.isActive && !it.forgotten {
		it.isActive, set.active = true, append(set.active, it)
	}
}

func (set *fetchSet) forget(topics []kmsg.FetchRequestForgottenTopic) {
	if len(topics) == 0 {
		return
	}
	for _, topic := range topics {
		for _, partition := range topic.Partitions {
			key := fetchKey{protocol.TopicPartition{Topic: topic.Topic, Partition: partition}, topic.TopicID}
			if it := set.byKey[key]; it != nil {
				it.observe(nil)
				it.forgotten = true
				delete(set.byKey, key)
			}
		}
	}
	set.active = slices.DeleteFunc(set.active, func(it *fetchItem) bool { return it.forgotten })
}

// activateChanged comes before each look at the partitions.
func (set *fetchSet) activateChanged() {
	select {
	case <-set.wake:
	default:
	}
	set.mu.Lock()
	defer set.mu.Unlock()
	for _, it := range set.changed {
		it.isChanged.Store(false)
		set.activate(it)
	}
	clear(set.changed)
	set.changed = set.changed[:0]
}

// finish appends the answers that the client needs, and keeps active only the items that may have another
// without a change. Those that were served go behind those that were not.
func (set *fetchSet) finish(answers []protocol.FetchPartition) []protocol.FetchPartition {
	var served []*fetchItem
	looked := set.active
	set.active = set.active[:0]
	for _, it := range looked {
		if news := it.news(); it.eventful() || news != it.told {
			it.told, answers = news, append(answers, it.answer)
		}
		switch {
		case set.id == 0:
			it.observe(nil)
		case it.eventful():
			served = append(served, it)
		case it.more:
			set.active = append(set.active, it)
		default:
			it.isActive = false
		}
		it.answer = protocol.FetchPartition{}
	}
	set.active = append(set.active, served...)
	return answers
}

// close ends the session, if there is one.
func (set *fetchSet) close() {
	for _, it := range set.byKey {
		it.observe(nil)
	}
	for _, it := range set.active { // without a session, only a panic leaves any
		it.observe(nil)
	}
	clear(set.active)
	set.id, set.byKey, set.active, set.changed = 0, nil, set.active[:0], nil
}

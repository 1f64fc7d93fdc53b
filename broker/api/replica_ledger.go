package api

import (
	"sync"
	"time"

	"gregor/broker/metadata"
	"gregor/controller/admin"
	"gregor/protocol"
	"gregor/zkclient"
)

const (
	// recountInterval spares each of many small creations a walk over every partition.
	recountInterval = time.Second
	// promiseLife is how long partitions are expected that the metadata never shows, as after a failed write.
	promiseLife = time.Minute
)

// replicaLedger counts each broker's replicas for max.replicas.per.broker: those in the
// metadata, and those that this broker has agreed to create and the metadata has yet to show.
type replicaLedger struct {
	mu        sync.Mutex
	held      map[int32]int
	countedAt time.Time
	promised  map[string]promise
}

type promise struct {
	replicas [][]int32
	from     int
	expires  time.Time
}

func countReplicas(counts map[int32]int, replicas ...[]int32) {
	for _, brokers := range replicas {
		for _, id := range brokers {
			counts[id]++
		}
	}
}

func (l *replicaLedger) recount(cache *metadata.Cache, now time.Time) {
	l.held, l.countedAt = map[int32]int{}, now
	known := map[string]int{}
	for _, topic := range cache.Topics() {
		known[topic.Name] = len(topic.Partitions)
		for i := range topic.Partitions {
			countReplicas(l.held, topic.Partitions[i].Replicas)
		}
	}
	for name, p := range l.promised {
		if known[name] >= len(p.replicas) || now.After(p.expires) {
			delete(l.promised, name)
		} else {
			countReplicas(l.held, p.replicas[max(p.from, known[name]):]...)
		}
	}
}

// check returns an error if adding these replicas takes a broker past the limit.
func (l *replicaLedger) check(added map[int32]int, limit int) error {
	for id, count := range added {
		if l.held[id]+count > limit {
			return protocol.Errorf(protocol.PolicyViolation,
				"broker %d has %d replicas, and %d more would pass max.replicas.per.broker=%d", id, l.held[id], count, limit)
		}
	}
	return nil
}

// fulfil ends the promise for a topic that the metadata shows in full.
func (l *replicaLedger) fulfil(name string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.promised, name)
}

// allowance returns what one request may create. Internal topics are always admitted, since clients cannot do without them.
func (s *session) allowance(validateOnly bool) *admin.Allowance {
	l, limits, began := &s.ledger, &s.Settings.Limits, time.Now()
	return admin.NewAllowance(limits.PartitionsPerRequest, func(topic zkclient.Topic, from int) error {
		added := map[int32]int{}
		countReplicas(added, topic.Replicas[from:]...)
		l.mu.Lock()
		defer l.mu.Unlock()
		now := time.Now()
		if now.Sub(l.countedAt) > recountInterval || l.countedAt.Before(began) && l.check(added, limits.ReplicasPerBroker) != nil {
			l.recount(s.Metadata, now)
		}
		if err := l.check(added, limits.ReplicasPerBroker); err != nil && !admin.IsInternal(topic.Name) {
			return err
		}
		if !validateOnly {
			if l.promised == nil {
				l.promised = map[string]promise{}
			}
			l.promised[topic.Name] = promise{topic.Replicas, from, now.Add(promiseLife)}
			countReplicas(l.held, topic.Replicas[from:]...)
		}
		return nil
	})
}

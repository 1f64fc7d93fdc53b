package conf

import (
	"fmt"
	"strings"
	"time"
)

// Replication is how followers copy from leaders.
type Replication struct {
	MaxLag            time.Duration
	Fetchers          int // connections to each leader
	FetchWait         time.Duration
	PartitionMaxBytes int32
	ResponseMaxBytes  int32
	MaxBackoff        time.Duration
	SocketTimeout     time.Duration
}

func (r *reader) replication() Replication {
	return Replication{
		MaxLag:            r.millis("replica.lag.time.max.ms"),
		Fetchers:          int(r.int32("num.replica.fetchers")),
		FetchWait:         r.millis("replica.fetch.wait.max.ms"),
		PartitionMaxBytes: r.int32("replica.fetch.max.bytes"),
		ResponseMaxBytes:  r.int32("replica.fetch.response.max.bytes"),
		MaxBackoff:        r.millis("replica.fetch.backoff.ms"),
		SocketTimeout:     r.millis("replica.socket.timeout.ms"),
	}
}

// ThrottledReplicas is a checked list of PARTITION:BROKER pairs, or * for all.
type ThrottledReplicas string

// Contains reports whether a partition's replica on a broker is listed.
func (t ThrottledReplicas) Contains(partition, brokerID int32) bool {
	if t == "" || t == "*" {
		return t == "*"
	}
	return strings.Contains(","+string(t)+",", fmt.Sprintf(",%d:%d,", partition, brokerID))
}

// ReplicationRates are a broker's limits for throttled replicas, in bytes a second. Zero is no limit.
type ReplicationRates struct{ Leader, Follower int64 }

// ReplicationRates returns the dynamic rates. As in Kafka, a file cannot set them.
func (b *Broker) ReplicationRates() ReplicationRates {
	rate := func(name string) int64 {
		if a, _, ok := b.lookup(name); ok {
			return max(checkedInt(a.value), 1)
		}
		return 0
	}
	return ReplicationRates{Leader: rate(LeaderThrottledRate), Follower: rate(FollowerThrottledRate)}
}

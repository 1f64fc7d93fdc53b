package conf

import (
	"fmt"
	"strconv"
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

// ParseReplicationRates reads the rates from a broker's overrides in ZooKeeper, which is the only place where Kafka takes them.
func ParseReplicationRates(overrides map[string]string) (rates ReplicationRates, err error) {
	for key, rate := range map[string]*int64{"leader.replication.throttled.rate": &rates.Leader, "follower.replication.throttled.rate": &rates.Follower} {
		text, set := overrides[key]
		if !set {
			continue
		}
		if parsed, bad := strconv.ParseInt(strings.TrimSpace(text), 10, 64); bad != nil || parsed < 0 {
			err = fmt.Errorf("%s=%.100q is not a number of bytes a second", key, text)
		} else {
			*rate = max(parsed, 1)
		}
	}
	return rates, err
}

//go:build synctests

package simulation

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"gregor/tests/history"
)

const (
	// storm is the time within which faults begin.
	storm          = 12 * time.Second
	sessionTimeout = 2 * time.Second
)

// plan is all that a seed fixes.
type plan struct {
	seed            uint64
	brokers, minISR int
	logDirs         []string
	latency         time.Duration
	faults          []plannedFault
}

type plannedFault struct {
	faultKind
	at, lasts time.Duration
	// seed fixes its victims and its details.
	seed uint64
}

func newPlan(seed uint64) plan {
	random := rand.New(rand.NewPCG(seed, 0))
	p := plan{
		seed: seed, brokers: pick(random, 3, 4, 4, 5), minISR: pick(random, 1, 2, 2),
		logDirs: pick(random, []string{"/data"}, []string{"/data"}, []string{"/data/a", "/data/b"}),
		latency: pick(random, 200*time.Microsecond, 2*time.Millisecond, 20*time.Millisecond),
	}
	// Each seed draws on a few kinds, so that some have many faults of the kinds that one bug needs.
	kinds := slices.Clone(faultKinds)
	random.Shuffle(len(kinds), func(i, j int) { kinds[i], kinds[j] = kinds[j], kinds[i] })
	kinds = kinds[:4+random.IntN(len(kinds)-3)]
	var at time.Duration
	for mayWipe := p.minISR > 1; ; {
		if at += upTo(random, pick(random, 20*time.Millisecond, time.Second, 3*time.Second)); at > storm {
			return p
		}
		kind := pick(random, kinds...)
		if kind.destroysDisk && !mayWipe {
			continue
		}
		mayWipe = mayWipe && !kind.destroysDisk
		lasts := upTo(random, pick(random, 200*time.Millisecond, sessionTimeout, 2*sessionTimeout))
		p.faults = append(p.faults, plannedFault{kind, at, lasts, random.Uint64()})
	}
}

func (p plan) String() string {
	return fmt.Sprintf("%d brokers, min ISR %d, %d log dirs, latency %v, %d faults", p.brokers, p.minISR, len(p.logDirs), p.latency, len(p.faults))
}

// settings shorten every wait, so that a few seconds see sessions expire, ISRs shrink and logs get compacted.
func (p plan) settings() map[string]string {
	settings := map[string]string{
		"log.dirs": strings.Join(p.logDirs, ","), "zookeeper.connect": zooKeeperAddress, "zookeeper.session.timeout.ms": strconv.FormatInt(sessionTimeout.Milliseconds(), 10),
		"min.insync.replicas": strconv.Itoa(p.minISR), "transaction.state.log.min.isr": strconv.Itoa(p.minISR),
		"replica.lag.time.max.ms": "1500", "replica.socket.timeout.ms": "2000", "replica.fetch.backoff.ms": "200",

		"offsets.topic.num.partitions": "2", "offsets.topic.replication.factor": "3", "offsets.topic.segment.bytes": "8192",
		"transaction.state.log.num.partitions": "2", "transaction.state.log.replication.factor": "3", "transaction.state.log.segment.bytes": "8192",
		"group.initial.rebalance.delay.ms": "0", "log.cleaner.delete.retention.ms": "2000", "log.segment.delete.delay.ms": "500",
		"log.flush.offset.checkpoint.interval.ms": "2000", "replica.high.watermark.checkpoint.interval.ms": "1000",
	}
	maps.Copy(settings, history.Settings())
	return settings
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func upTo(random *rand.Rand, most time.Duration) time.Duration {
	return time.Duration(random.Int64N(int64(most)))
}

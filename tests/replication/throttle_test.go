package replication

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"gregor/tests/internal/probe"
)

// configureBroker returns once a broker has applied an edit to its overrides.
func (k *cluster) configureBroker(id int32, edit func(config map[string]string)) {
	k.t.Helper()
	witness := k.create(nil, id)
	probe.Must(k.t, k.zk.UpdateBrokerConfig(k.t.Context(), id, func(config map[string]string) error {
		edit(config)
		return nil
	}))
	// Changes are applied in order, and this one shows.
	witness.configure(minISR2)
	probe.Eventually(k.t, "the broker applies its settings", func() bool {
		return witness.produce(id, probe.AcksAll, batch("")).answer().ErrorCode == kerr.NotEnoughReplicas.Code
	})
}

func TestThrottleSlowsAReassignmentUntilItIsLifted(t *testing.T) {
	t.Parallel()
	// At this rate the whole log would take longer than any test waits.
	const rate, valueBytes, batches = 4 << 10, 2 << 10, 200
	for _, side := range []string{"leader", "follower"} {
		t.Run(side, func(t *testing.T) {
			k, a, b, c := start(t, nil)
			rateKey := side + ".replication.throttled.rate"
			throttled := map[string][]int32{"leader": {a}, "follower": {b, c}}[side]
			for _, id := range throttled {
				k.configureBroker(id, func(config map[string]string) { config[rateKey] = strconv.Itoa(rate) })
			}
			p := k.create(probe.Settings{side + ".replication.throttled.replicas": "*"}, a, b)
			values := slices.Repeat([]string{strings.Repeat("x", valueBytes)}, batches)
			// b is in sync, and so is not held back however far behind it is.
			k.stall(b)
			p.append(a, values...)
			k.Heal()
			p.awaitHighWatermark(a, batches)

			began := time.Now()
			p.reassign(a, c)
			var copied int
			probe.Eventually(t, "c copies some", func() bool {
				copied = len(p.logBytes(c))
				return copied > 2*rate
			})
			// A second's worth may go at once.
			if elapsed := time.Since(began); float64(copied) > rate*(elapsed.Seconds()+1) {
				t.Errorf("c copied %d bytes in %v, at a rate of %d", copied, elapsed, rate)
			}

			for _, id := range throttled {
				k.configureBroker(id, func(config map[string]string) { delete(config, rateKey) })
			}
			p.awaitReplicas(a, c)
			p.expectSettled(values...)
		})
	}
}

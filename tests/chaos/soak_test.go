//go:build compat && linux

package chaos

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"gregor/tests/internal/probe"
)

const (
	soakBrokers   = 3
	longestWarmUp = 5 * time.Minute
	// shortestSoak leaves a warm-up that is longer than anything in forgetful.
	shortestSoak = 3 * time.Minute
)

// forgetful settings let go within the warm-up of what a broker would rightly remember for days.
var forgetful = probe.Settings{
	"offsets.retention.minutes": "1", "offsets.retention.check.interval.ms": "5000",
	"producer.id.expiration.ms": "60000", "transactional.id.expiration.ms": "60000",
	"transaction.remove.expired.transaction.cleanup.interval.ms": "5000",
}

func TestSoak(t *testing.T) {
	onSite(t, soakBrokers, func(s *site) {
		if *duration < shortestSoak {
			t.Fatalf("a soak takes %v or more", shortestSoak)
		}
		self, err := os.Executable()
		probe.Must(t, err)
		c := s.startCluster(t, "soak", self, t.TempDir, forgetful)
		workloads := c.startWorkloads(s.seed)
		probe.Must(t, c.withClient("admin", func(client *kgo.Client) error { return prepareTopics(t.Context(), kadm.NewClient(client)) }))

		stop := c.startChurn()
		defer stop()
		c.watch(min(*duration/2, longestWarmUp))
		stop()
		probe.Must(t, c.withClient("admin", func(client *kgo.Client) error { return deleteChurnTopics(t.Context(), kadm.NewClient(client)) }))
		t.Log(describe(c.judge(workloads.Settle(t.Context()))))
	})
}

// prepareTopics keeps the number of segments steady. The workloads ask for tiny ones, and keep most for ever.
func prepareTopics(ctx context.Context, admin *kadm.Client) error {
	topics, err := admin.ListTopics(ctx)
	if err != nil {
		return err
	}
	altered, err := admin.AlterTopicConfigs(ctx, []kadm.AlterConfig{{Name: "segment.bytes", Value: new("1073741824")}}, topics.Names()...)
	if err != nil {
		return err
	}
	for _, topic := range altered {
		if topic.Err != nil {
			return fmt.Errorf("%s: %w", topic.Name, topic.Err)
		}
	}
	_, err = admin.CreateTopic(ctx, 3, 3, map[string]*string{"segment.ms": new("10000"), "retention.ms": new("20000"), "file.delete.delay.ms": new("500")}, churnTopic)
	return err
}

// deleteChurnTopics leaves only the records that the history knows of.
func deleteChurnTopics(ctx context.Context, admin *kadm.Client) error {
	topics, err := admin.ListTopics(ctx)
	if err != nil {
		return err
	}
	for name := range topics {
		if strings.HasPrefix(name, churnTopic) {
			if _, err := admin.DeleteTopic(ctx, name); err != nil && !errors.Is(err, kerr.UnknownTopicOrPartition) {
				return err
			}
		}
	}
	return nil
}

// startChurn returns a function that ends it, and fails the test unless nine turns in ten of each kind went well.
func (c *cluster) startChurn() (stop func()) {
	ctx, cancel := context.WithCancel(c.t.Context())
	var running sync.WaitGroup
	for _, ch := range churns {
		running.Go(func() {
			done, failed := ch.repeat(ctx, c)
			if c.t.Logf("churn of %s: %d turns, and %d that failed", ch.name, done, failed); done <= 9*failed {
				c.t.Errorf("too little of the churn of %s went well", ch.name)
			}
		})
	}
	return func() {
		cancel()
		running.Wait()
	}
}

// watch samples every gauge until the soak is over, and fails the test for those that rise after the warm-up.
func (c *cluster) watch(warmUp time.Duration) {
	samples := map[string][]int{}
	label := func(m *machine, g gauge) string { return fmt.Sprint(m, ", ", g.name) }
	for began := time.Now(); time.Since(began) < *duration; time.Sleep(samplePeriod) {
		for _, m := range c.machines {
			for _, g := range gauges {
				value, err := g.read(m)
				probe.Must(c.t, err)
				if c.journal.Printf("%s: %d", label(m, g), value); time.Since(began) > warmUp {
					samples[label(m, g)] = append(samples[label(m, g)], value)
				}
			}
		}
	}
	c.t.Logf("medians of each third of the %v after the warm-up:", *duration-warmUp)
	for _, m := range c.machines {
		for _, g := range gauges {
			levels, rises := g.trend(samples[label(m, g)])
			if c.t.Logf("%s: %v", label(m, g), levels); rises {
				c.t.Errorf("%s: it rises", label(m, g))
			}
		}
		probe.Must(c.t, m.keepHoldings())
	}
}

//go:build compat

package java

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"gregor/tests/internal/probe"
	"gregor/tools/apache"
	"gregor/zkclient/zktest"
)

// With no cache, each word makes one count. So every window's counts must go 1, 2, 3 up to the number of its words:
// a word that is lost or counted twice shows, even where two such faults would cancel out.
func TestStreamsCountsEachRecordOnce(t *testing.T) {
	for _, version := range []string{newest, lastOf3} {
		t.Run(version, func(t *testing.T) {
			application := fetch(t, apache.Kafka("kafka-streams", version)).with(t, "WindowedCount.java")
			c := startCluster(t, nil)
			c.createTopics(t, "words", "counts")
			launch := func() *zktest.JVM {
				return application.start(t, "WindowedCount", propertiesFile(t, probe.Settings{
					"bootstrap.servers": c.bootstrap(), "application.id": "counter", "processing.guarantee": "exactly_once_v2",
					"state.dir": t.TempDir(), "statestore.cache.max.bytes": "0", "repartition.purge.interval.ms": "1000",
					// The next instance takes over at once.
					"group.instance.id": "only",
				}))
			}
			jvm := launch()
			finish := feedWords(t, c)
			awaitProgress := func() {
				t.Helper()
				before := len(c.read(t, "counts"))
				await(t, "more counts are committed", func() bool { return len(c.read(t, "counts")) > before+100 }, jvm)
			}

			// Each in turn, and so the controller, both coordinators and every leader.
			awaitProgress()
			for _, id := range c.IDs() {
				c.Crash(id)
				awaitProgress()
				c.Restart(id)
				c.awaitHealth(t)
			}
			// The next instance has an empty directory, and must restore the store from its changelog.
			kill(t, jvm)
			jvm = launch()
			awaitProgress()

			want := finish()
			await(t, "every word is counted", func() bool { return len(c.read(t, "counts")) >= len(want) }, jvm)
			await(t, "the repartition topic is purged", func() bool {
				return offsets(t, c.admin.ListStartOffsets, "counter-by-word-repartition")[0] > 0
			}, jvm)
			counts, latest := c.read(t, "counts"), map[string]int{}
			sameInAnyOrder(t, "counts", each(counts, func(r *kgo.Record) string { return string(r.Key) + "=" + value(r) }), want)
			for _, r := range counts {
				if latest[string(r.Key)]++; value(r) != strconv.Itoa(latest[string(r.Key)]) {
					t.Fatalf("out of order: %s", placed(r))
				}
			}
			probe.Equal(t, "the changelog's policy", c.setting(t, "counter-store-changelog", "cleanup.policy"), "compact,delete")
			t.Logf("%d words in %d windows", len(want), len(latest))
		})
	}
}

// feedWords writes words, with times out of order, until finish is called. That returns the counts that they must make.
func feedWords(t *testing.T, c cluster) (finish func() []string) {
	var (
		random  = rand.New(rand.NewPCG(1, 2))
		now     = time.Now()
		counts  = map[string]int{}
		want    []string
		stop    = make(chan struct{})
		feeding sync.WaitGroup
	)
	feeding.Go(func() {
		for tick := time.Tick(10 * time.Millisecond); ; {
			select {
			case <-stop:
				return
			case <-tick:
			}
			word, at := fmt.Sprintf("word%d", random.IntN(20)), now.Add(-time.Duration(random.IntN(300))*time.Second)
			window := fmt.Sprintf("%s@%d", word, at.Truncate(time.Minute).UnixMilli())
			counts[window]++
			want = append(want, fmt.Sprintf("%s=%d", window, counts[window]))
			c.client.Produce(t.Context(), &kgo.Record{Topic: "words", Partition: random.Int32N(partitions), Value: []byte(word), Timestamp: at}, nil)
		}
	})
	halt := sync.OnceFunc(func() {
		close(stop)
		feeding.Wait()
	})
	t.Cleanup(halt)
	return func() []string {
		halt()
		probe.Must(t, c.client.Flush(patiently(t)))
		probe.Equal(t, "words written", len(c.read(t, "words")), len(want))
		return want
	}
}

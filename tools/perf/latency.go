package perf

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"
)

// span is what was acknowledged since some moment.
type span struct {
	tally
	start          time.Time
	latency, worst time.Duration
}

func (s *span) add(bytes int, latency time.Duration) {
	s.records++
	s.bytes += int64(bytes)
	s.latency += latency
	s.worst = max(s.worst, latency)
}

func (s *span) meanMs() float64  { return inMillis(s.latency) / float64(max(s.records, 1)) }
func (s *span) worstMs() float64 { return inMillis(s.worst) }

func inMillis(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

// acknowledgements counts every record, where Kafka's tool takes a sample.
type acknowledgements struct {
	mu          sync.Mutex
	all, window span
	// byMillis counts the records of each latency.
	byMillis map[int64]int64
}

func newAcknowledgements(start time.Time) *acknowledgements {
	return &acknowledgements{all: span{start: start}, window: span{start: start}, byMillis: map[int64]int64{}}
}

func (a *acknowledgements) add(bytes int, latency time.Duration) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.all.add(bytes, latency)
	a.window.add(bytes, latency)
	a.byMillis[latency.Milliseconds()]++
}

func (a *acknowledgements) count() int64 {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.all.records
}

// closeWindow returns the line for the time since it was last called.
func (a *acknowledgements) closeWindow(now time.Time) string {
	a.mu.Lock()
	defer a.mu.Unlock()
	w := a.window
	a.window = span{start: now}
	records, megabytes := w.rates(now.Sub(w.start))
	return fmt.Sprintf("%d records sent, %.1f records/sec (%.2f MB/sec), %.1f ms avg latency, %.1f max latency.\n",
		w.records, records, megabytes, w.meanMs(), w.worstMs())
}

func (a *acknowledgements) summary(now time.Time) string {
	a.mu.Lock()
	defer a.mu.Unlock()
	records, megabytes := a.all.rates(now.Sub(a.all.start))
	return fmt.Sprintf("%d records sent, %f records/sec (%.2f MB/sec), %.2f ms avg latency, %.2f ms max latency, %d ms 50th, %d ms 95th, %d ms 99th, %d ms 99.9th.\n",
		a.all.records, records, megabytes, a.all.meanMs(), a.all.worstMs(), a.permille(500), a.permille(950), a.permille(990), a.permille(999))
}

// permille returns the latency, in milliseconds, of the record that has so many thousandths before it.
func (a *acknowledgements) permille(thousandths int64) int64 {
	before := a.all.records * thousandths / 1000
	for _, latency := range slices.Sorted(maps.Keys(a.byMillis)) {
		if before -= a.byMillis[latency]; before < 0 {
			return latency
		}
	}
	return 0
}

package conf

import (
	"strconv"
	"time"
)

// Cleaner is what a broker may spend on compaction.
type Cleaner struct {
	Threads           int // 0 when compaction is off
	Backoff           time.Duration
	DedupeBufferBytes int64
	MaxBytesPerSecond float64
}

func (r *reader) cleaner() Cleaner {
	c := Cleaner{
		Backoff:           r.millis("log.cleaner.backoff.ms"),
		DedupeBufferBytes: r.int64("log.cleaner.dedupe.buffer.size"),
		MaxBytesPerSecond: checkedFloat(r.text("log.cleaner.io.max.bytes.per.second")),
	}
	if r.bool("log.cleaner.enable") {
		c.Threads = int(r.int32("log.cleaner.threads"))
	}
	return c
}

func checkedFloat(value string) float64 {
	number, _ := strconv.ParseFloat(value, 64) // its kind has accepted it
	return number
}

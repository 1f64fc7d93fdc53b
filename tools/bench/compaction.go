package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"gregor/protocol/record"
)

const (
	// logBytesPerKey makes 1 GB of a million keys, each of which is then written about eight times.
	logBytesPerKey = 1000
	// updatesPerBatch fill a batch of 16 KB.
	updatesPerBatch = 128
)

// compaction fills exactly one segment, which no cleaner touches while it is active. Once that is on
// disk, a run lasts from the write that rolls it until a smaller file has taken its place.
type compaction struct{}

func (compaction) prepare(_ context.Context, v venue) (runner, error) {
	runs := 0
	return func(ctx context.Context, timed stopwatch) error {
		runs++
		h := newHistory(v.shape.records)
		t := v.topic(runs, 1)
		t.configs = map[string]string{"cleanup.policy": "compact", "segment.bytes": strconv.FormatInt(h.bytes, 10)}
		if err := t.create(ctx); err != nil {
			return err
		}
		if err := t.feed(ctx, 0, h.end, updatesPerBatch, h.update); err != nil {
			return fmt.Errorf("filling the log: %w", err)
		}
		if err := v.preparePages(ctx, h.bytes/4); err != nil {
			return err
		}
		segment := firstSegment(v, t)
		if info, err := os.Stat(segment); err != nil || info.Size() != h.bytes {
			return errors.Join(fmt.Errorf("%s does not hold the %d bytes that were sent", segment, h.bytes), err)
		}
		err := timed(func() (tally, error) {
			if err := t.feed(ctx, h.end, h.end+1, 1, h.update); err != nil {
				return tally{}, err
			}
			return tally{bytes: h.bytes}, poll(ctx, watchInterval, func(context.Context) error {
				info, err := os.Stat(segment)
				if err == nil && info.Size() >= h.bytes {
					err = errors.New("the segment has not been compacted")
				}
				return err
			})
		})
		if err != nil {
			return err
		}
		if err := h.checkCompacted(ctx, t); err != nil {
			return err
		}
		return v.discard(ctx, t)
	}, nil
}

func firstSegment(c contender, t topic) string {
	return filepath.Join(c.dataDir(0), t.name+"-0", "00000000000000000000.log")
}

// A history is updates to keys drawn at random, the same ones in every run. The one at end has a key of its own.
type history struct {
	end, bytes int64
	// last is the offset of each key's last update, or -1.
	last   []int64
	random *rand.Rand
	record record.Record
}

func newHistory(keys int) *history {
	h := &history{
		last:   slices.Repeat([]int64{-1}, keys+1),
		random: rand.New(rand.NewPCG(1, 1)),
		record: record.Record{Timestamp: time.Now().UnixMilli(), Key: []byte("account-........"), Value: make([]byte, 100)},
	}
	_, _ = rand.NewChaCha8([32]byte{}).Read(h.record.Value)
	batchBytes := int64(len(record.Build(plainBatch, slices.Repeat([]record.Record{h.record}, updatesPerBatch)...)))
	batches := int64(keys) * logBytesPerKey / batchBytes
	h.end, h.bytes = batches*updatesPerBatch, batches*batchBytes
	return h
}

// recordOf is valid until the next call.
func (h *history) recordOf(key int, offset int64) record.Record {
	binary.BigEndian.PutUint64(h.record.Key[len(h.record.Key)-8:], uint64(key))
	binary.BigEndian.PutUint64(h.record.Value, uint64(offset))
	return h.record
}

func (h *history) update(offset int64) record.Record {
	key := len(h.last) - 1
	if offset < h.end {
		key = h.random.IntN(key)
	}
	h.last[key] = offset
	return h.recordOf(key, offset)
}

// checkCompacted fails unless the log holds each key's last update, and nothing else.
func (h *history) checkCompacted(ctx context.Context, t topic) error {
	unseen := make(map[int64]int, len(h.last))
	for key, offset := range h.last {
		if offset >= 0 {
			unseen[offset] = key
		}
	}
	err := t.readCommitted(ctx, map[int32]int64{0: h.end + 1}, func(r *kgo.Record) error {
		key, ok := unseen[r.Offset]
		if !ok {
			return errors.New("a superseded record survived compaction")
		}
		delete(unseen, r.Offset)
		if want := h.recordOf(key, r.Offset); !bytes.Equal(r.Key, want.Key) || !bytes.Equal(r.Value, want.Value) {
			return errors.New("the record differs from what was sent")
		}
		return nil
	})
	if err == nil && len(unseen) > 0 {
		err = fmt.Errorf("compaction lost the last value of %d keys", len(unseen))
	}
	return err
}

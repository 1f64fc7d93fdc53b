package coordinator

import (
	"context"
	"fmt"
	"slices"
	"time"

	"gregor/protocol/record"
	"gregor/storage"
)

const (
	loadChunkBytes = 1 << 20
	// A load that fails is tried again after pauses that double between these.
	firstLoadPause, lastLoadPause = 100 * time.Millisecond, time.Minute
	// slowLoad is worth a line in the log.
	slowLoad = 100 * time.Millisecond
)

// load fills a slot. A shard that could not read all of its log would give out stale state, so it is never served.
func (t *Table[S]) load(s *slot[S]) {
	j, began := s.journal, time.Now()
	for pause := firstLoadPause; ; pause = min(2*pause, lastLoadPause) {
		shard := t.newShard(j)
		err := t.replay(j, shard)
		if err == nil {
			if took := time.Since(began); took > slowLoad {
				j.Logger.Infof("Loaded in %v", took.Round(time.Millisecond))
			}
			t.serve(s, shard)
			return
		}
		select {
		case <-time.After(pause):
			j.Logger.WithError(err).Error("Cannot load the coordinator's state, so its clients must wait")
		case <-j.ctx.Done():
			return
		}
	}
}

func (t *Table[S]) serve(s *slot[S], shard S) {
	shard.Start()
	t.mu.Lock()
	defer t.mu.Unlock()
	s.shard, s.loaded = shard, true
	t.background.Add(1)
	context.AfterFunc(s.journal.ctx, func() {
		defer t.background.Done()
		shard.Stop()
	})
}

func (t *Table[S]) replay(j *Journal, shard S) error {
	select {
	case t.loaders <- struct{}{}:
	case <-j.ctx.Done():
		return j.ctx.Err()
	}
	end, err := replayLog(j.ctx, j.leader.Log(), shard)
	if <-t.loaders; err != nil {
		return err
	}
	return j.Await(j.ctx, end)
}

// replayLog reads past the high watermark, since the previous leader may have acknowledged what lies there.
func replayLog(ctx context.Context, log *storage.Log, shard Shard) (end int64, err error) {
	var buffer []byte
	offsets := log.Offsets()
	for next := offsets.Start; next < offsets.End && ctx.Err() == nil; {
		read, err := log.Read(storage.Read{Offset: next, MaxBytes: loadChunkBytes, AtLeastOne: true, Isolation: storage.ReadAll})
		if err != nil || read.Records.Length == 0 {
			return offsets.End, err
		}
		buffer = slices.Grow(buffer[:0], read.Records.Length)[:read.Records.Length]
		if _, err := read.Records.File.ReadAt(buffer, read.Records.Position); err != nil {
			return 0, err
		}
		for rest := buffer; len(rest) > 0; {
			h, entry, err := record.First(rest)
			if err == nil {
				err = shard.Replay(h, entry)
			}
			if err != nil {
				return 0, fmt.Errorf("at offset %d: %w", next, err)
			}
			next, rest = h.LastOffset+1, rest[h.Size:]
		}
	}
	return offsets.End, ctx.Err()
}

package dumplog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"gregor/storage"
	"gregor/tools/cli"
)

const rebuild = "stop the broker and delete the index, and it will be rebuilt"

func (d *dumper) dumpIndex(ctx context.Context, data []byte) error {
	entries, damage := storage.DecodeIndex(data, d.base)
	if d.sanityOnly {
		return d.judgeSanity(damage)
	}
	if !d.verifyOnly {
		printEntries(d, entries, func(e storage.IndexEntry) string { return fmt.Sprintf("offset: %d position: %d", e.Offset, e.Position) })
	}
	// Kafka's releases index different offsets of an append. All that a lookup needs is not to land past its own.
	return cmp.Or(damage, d.compareWithLog(ctx, storage.IndexFile, len(entries), func(i int, s *segment) (bool, error) {
		switch e := entries[i]; {
		case s.position < e.Position && e.Position < s.position+int64(s.Size):
			return true, fmt.Errorf("offset %d is put at byte %d of the log, where no batch starts", e.Offset, e.Position)
		case s.position == e.Position && e.Offset <= s.previousOffset:
			return true, fmt.Errorf("offset %d is put at byte %d of the log, but lies before it", e.Offset, e.Position)
		default:
			return s.position >= e.Position && s.LastOffset >= e.Offset, nil
		}
	}))
}

func (d *dumper) dumpTimeIndex(ctx context.Context, data []byte) error {
	entries, damage := storage.DecodeTimeIndex(data, d.base)
	if d.sanityOnly {
		return d.judgeSanity(damage)
	}
	if !d.verifyOnly {
		printEntries(d, entries, func(e storage.TimeIndexEntry) string {
			return fmt.Sprintf("timestamp: %d offset: %d", e.Timestamp, e.Offset)
		})
	}
	return cmp.Or(damage, d.compareWithLog(ctx, storage.TimeIndexFile, len(entries), func(i int, s *segment) (bool, error) {
		e := entries[i]
		if s.LastOffset >= e.Offset && s.MaxTimestamp != e.Timestamp {
			return true, fmt.Errorf("offset %d is given the time %d, but its batch, at byte %d of the log, has %d", e.Offset, e.Timestamp, s.position, s.MaxTimestamp)
		}
		return s.LastOffset >= e.Offset, nil
	}))
}

func (d *dumper) judgeSanity(damage error) error {
	if damage == nil {
		d.remark("%s passed sanity check.", d.path)
	}
	return damage
}

// compareWithLog walks an index's entries and its log side by side. check says
// whether the log has come as far as an entry, and what is wrong with it.
func (d *dumper) compareWithLog(ctx context.Context, kind storage.FileKind, entries int, check func(entry int, s *segment) (bool, error)) error {
	dir, name := filepath.Split(d.path)
	path := dir + strings.Replace(name, string(kind), string(storage.LogFile), 1)
	s, err := openSegment(path, d.base)
	if errors.Is(err, fs.ErrNotExist) && !d.verifyOnly {
		cli.Warn(d.cmd, "%s was not checked, as there is no %s", d.path, path)
		return nil
	}
	if err != nil {
		return err
	}
	defer s.file.Close()

	entry := 0
	for entry < entries && s.next(ctx) {
		for ; entry < entries; entry++ {
			reached, err := check(entry, s)
			if err != nil {
				return fmt.Errorf("entry %d does not match the log: %w; %s", entry, err, rebuild)
			}
			if !reached {
				break
			}
		}
	}
	if err := s.failure(); err != nil {
		return fmt.Errorf("cannot be checked against %s: %w", path, err)
	}
	if entry < entries {
		return fmt.Errorf("entry %d points past the end of the log, at byte %d; %s", entry, s.size, rebuild)
	}
	return nil
}

func (d *dumper) dumpTxnIndex(data []byte) error {
	entries, damage := storage.DecodeTxnIndex(data, d.base)
	printEntries(d, entries, func(e storage.TxnIndexEntry) string {
		return fmt.Sprintf("version: %d producerId: %d firstOffset: %d lastOffset: %d lastStableOffset: %d",
			e.Version, e.ProducerID, e.FirstOffset, e.LastOffset, e.LastStableOffset)
	})
	return damage
}

func (d *dumper) dumpSnapshot(data []byte) error {
	entries, damage := storage.DecodeSnapshot(data)
	printEntries(d, entries, func(e storage.SnapshotEntry) string {
		transaction := "None"
		if e.TransactionStart >= 0 {
			transaction = fmt.Sprintf("Some(%d)", e.TransactionStart)
		}
		return fmt.Sprintf("producerId: %d producerEpoch: %d lastSequence: %d lastOffset: %d offsetDelta: %d lastTimestamp: %d coordinatorEpoch: %d currentTxnFirstOffset: %s",
			e.ProducerID, e.ProducerEpoch, e.LastSequence, e.LastOffset, e.OffsetDelta, e.LastTimestamp, e.CoordinatorEpoch, transaction)
	})
	return damage
}

func printEntries[E any](d *dumper, entries []E, text func(E) string) {
	for _, entry := range entries {
		if !d.json {
			fmt.Fprintln(d.out, text(entry))
			continue
		}
		_ = d.encoder.Encode(struct {
			File  string `json:"file"`
			Entry E      `json:"entry"`
		}{d.path, entry})
	}
}

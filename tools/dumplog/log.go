package dumplog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"gregor/protocol/record"
	"gregor/storage"
	"gregor/tools/cli"
)

// batch is an entry of any format, with what is known of it beyond its header.
type batch struct {
	*segment
	valid bool
}

// item is a record with what has been decoded of it.
type item struct {
	record.Record
	// checksum is for the legacy formats, and marker for control batches.
	checksum uint32
	marker   *record.Marker
	// key and payload are nil where there is nothing to print.
	key, payload []byte
}

func (d *dumper) dumpLog(ctx context.Context) error {
	s, err := openSegment(d.path, d.base)
	if err != nil {
		return err
	}
	defer s.file.Close()
	if !cli.OutputIsTerminal(d.cmd) {
		d.progress = cli.NewProgress(d.cmd, "Dumping", cli.Bytes, min(s.size, d.maxBytes))
		defer d.progress.Close()
	}

	d.remark("Starting offset: %d", d.base)
	for s.next(ctx) && s.position+int64(s.Size) <= d.maxBytes {
		damage := record.Verify(s.entry)
		b := batch{s, damage == nil}
		if s.BaseOffset <= s.previousOffset { // No checksum covers an offset.
			damage = cmp.Or(damage, fmt.Errorf("offset %d comes after %d", s.BaseOffset, s.previousOffset))
		}
		if !d.deep || d.skipMetadata {
			d.printBatch(b)
		}
		if d.deep {
			damage = cmp.Or(damage, d.dumpRecords(b))
		}
		if _, err := d.out.Write(nil); err != nil {
			return err
		}
		if damage != nil {
			d.report(storage.Damaged(s.position, damage))
		}
		d.progress.Add(int64(s.Size))
	}
	if s.position >= d.maxBytes {
		return nil
	}
	if s.damage != nil {
		d.remark("Found %d invalid bytes at the end of %s", s.size-s.position, filepath.Base(d.path))
	}
	return s.failure()
}

// dumpRecords returns an error for damage, and itself reports the records that are whole but cannot be decoded.
func (d *dumper) dumpRecords(b batch) error {
	checksums := messageChecksums(b)
	for r, err := range record.Records(b.entry) {
		if err != nil {
			return err
		}
		it := item{Record: r}
		if b.Magic < 2 {
			it.checksum = checksums(r)
		}
		var undecoded error
		switch {
		case b.Control:
			marker, err := record.ParseMarker(b.entry)
			if err == nil {
				it.marker = new(marker)
			} else if !errors.Is(err, record.ErrNoMarker) {
				return err
			}
		case d.decode != nil:
			it.key, it.payload, undecoded = d.decode(r.Key, r.Value)
		}
		d.printRecord(b, &it)
		if undecoded != nil {
			d.report(fmt.Errorf("cannot decode offset %d, in the batch at byte %d: %w", r.Offset, b.position, undecoded))
		}
	}
	return nil
}

func (d *dumper) printBatch(b batch) {
	if d.json {
		_ = d.encoder.Encode(describeBatch(d.path, b))
		return
	}
	_, _ = d.out.Write(batchLine(d.out.AvailableBuffer(), b))
}

func (d *dumper) printRecord(b batch, it *item) {
	switch {
	case d.json:
		_ = d.encoder.Encode(describeRecord(d.path, b, it))
	case !d.skipMetadata:
		_, _ = d.out.Write(recordLine(d.out.AvailableBuffer(), b, it).contents(it))
	case d.decode != nil:
		_, _ = d.out.Write(line(d.out.AvailableBuffer()).text("|").contents(it))
	}
}

// sequence returns the sequence number of the record at offset.
func (b batch) sequence(offset int64) int32 {
	upTo := b.Header
	upTo.LastOffset = offset
	return upTo.LastSequence()
}

func (b batch) timestampType() string {
	switch {
	case b.Magic == 0:
		return "NoTimestampType"
	case b.LogAppendTime:
		return "LogAppendTime"
	}
	return "CreateTime"
}

var codecNames = [...]string{record.None: "NONE", record.Gzip: "GZIP", record.Snappy: "SNAPPY", record.LZ4: "LZ4", record.Zstd: "ZSTD"}

// sizeOf returns -1 for null.
func sizeOf(field []byte) int64 {
	if field == nil {
		return -1
	}
	return int64(len(field))
}

func outcome(marker *record.Marker) string {
	if marker.Commit {
		return "COMMIT"
	}
	return "ABORT"
}

package storage

import (
	"bytes"
	"cmp"
	"time"

	"gregor/protocol"
	"gregor/protocol/record"
)

// AppendAsFollower stores a leader's entries as they are, up to the first that cannot be right. It checks no
// producer's sequence: the leader has.
func (l *Log) AppendAsFollower(leaderEpoch int32, entries []byte) error {
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	now := time.Now()
	err := l.checkWritable()
	for err == nil && len(entries) > 0 {
		var size int
		size, err = l.stageCopy(entries, leaderEpoch, now)
		entries = entries[size:]
	}
	return cmp.Or(l.writeRun(now), err)
}

// stageCopy adds the entry that starts entries to the run, and returns its size.
func (l *Log) stageCopy(entries []byte, leaderEpoch int32, now time.Time) (int, error) {
	h, entry, err := firstEntry(entries)
	switch {
	case err != nil:
		return 0, err
	case h.BaseOffset < l.nextOffset():
		return 0, protocol.Errorf(protocol.CorruptMessage, "the leader sent offset %d after offset %d", h.BaseOffset, l.nextOffset()-1)
	case h.LeaderEpoch > leaderEpoch:
		// The leader has lost its place since it answered, and has written over what it meant to send.
		return 0, protocol.FencedLeaderEpoch
	}
	if err := l.makeRoom(h.Size, &h, now); err != nil {
		return 0, err
	}
	if n := len(l.run.parts); n > 0 {
		l.run.parts[n-1] = l.run.parts[n-1][:len(l.run.parts[n-1])+h.Size]
	} else {
		l.run.parts = append(l.run.parts, entry)
	}
	if h.Control {
		if marker, err := record.ParseMarker(entry); err == nil {
			l.run.addMarker(marker, 0)
		}
	}
	l.run.headers, l.run.bytes = append(l.run.headers, h), l.run.bytes+int64(h.Size)
	return h.Size, nil
}

// firstEntry is record.First for what a leader sent.
func firstEntry(entries []byte) (record.Header, []byte, error) {
	h, entry, err := record.First(entries)
	if err != nil {
		return h, nil, protocol.Errorf(protocol.CorruptMessage, "the leader sent damaged records: %v", err)
	}
	return h, entry, nil
}

// Compare matches a leader's entries, byte for byte, with the log's from offset on. It is how logs without leader
// epochs are reconciled. It returns the offset up to which they agree, and the entries from the first that the log lacks.
func (l *Log) Compare(offset int64, entries []byte) (agreed int64, rest []byte, err error) {
	var own []byte
	for len(entries) > 0 {
		h, entry, err := firstEntry(entries)
		if err != nil {
			return offset, nil, err
		}
		if len(own) == 0 {
			result, err := l.Read(Read{Offset: offset, MaxBytes: len(entries), AtLeastOne: true, Isolation: ReadAll})
			if own = make([]byte, result.Records.Length); err == nil && len(own) > 0 {
				_, err = result.Records.File.ReadAt(own, result.Records.Position)
			}
			if err != nil {
				return offset, nil, l.readFailure(err)
			}
		}
		if !bytes.HasPrefix(own, entry) {
			break
		}
		offset, own, entries = h.LastOffset+1, own[h.Size:], entries[h.Size:]
	}
	return offset, entries, nil
}

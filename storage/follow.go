package storage

import (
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
	if l.active().leapsTo(h.LastOffset) {
		if err := l.rollAcrossGap(entry, now); err != nil {
			return 0, err
		}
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

// rollAcrossGap begins a segment at an entry that the leader's compaction has left too far from the active one's base.
func (l *Log) rollAcrossGap(entry []byte, now time.Time) error {
	base, err := record.FirstOffset(entry)
	if err != nil {
		return errDamagedCopy(err)
	}
	if err := l.writeRun(now); err != nil {
		return err
	}
	if base = max(base, l.End); base == l.active().base {
		return nil
	}
	return l.dir.report(l.rollSegment(base))
}

func errDamagedCopy(cause error) error {
	return protocol.Errorf(protocol.CorruptMessage, "the leader sent damaged records: %v", cause)
}

// firstEntry is record.First for what a leader sent.
func firstEntry(entries []byte) (record.Header, []byte, error) {
	h, entry, err := record.First(entries)
	if err != nil {
		return h, nil, errDamagedCopy(err)
	}
	return h, entry, nil
}

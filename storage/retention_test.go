package storage

import (
	"fmt"
	"syscall"
	"testing"
	"time"

	"gregor/protocol"
	"gregor/storage/vfs"
)

func TestRetention(t *testing.T) {
	now := time.Now()
	old, fresh, size := now.Add(-2*time.Hour).UnixMilli(), now.UnixMilli(), len(batchAt(0, 1))
	for _, c := range []struct {
		name       string
		overrides  []string
		timestamps []int64 // two to a segment
		committed  int64
		wantStart  int64
	}{
		{"by time", nil, []int64{old, old, old, fresh, old, old}, 6, 2},
		{"the active segment too", nil, []int64{old, old, old}, 3, 3},
		{"for ever", []string{"retention.ms=-1"}, []int64{old, old, old}, 3, 0},
		{"by size, never leaving less", []string{fmt.Sprint("retention.bytes=", 2*size)}, []int64{fresh, fresh, fresh, fresh, fresh}, 5, 2},
		{"never when only compacted", []string{"cleanup.policy=compact", "retention.bytes=0"}, []int64{old, old, old}, 3, 0},
		{"when compacted and deleted", []string{"cleanup.policy=compact,delete"}, []int64{old, old, old}, 3, 3},
		{"never past the high watermark", nil, []int64{old, old, old, old, old}, 3, 2},
		{"records without a time go by the file's", nil, []int64{old, old, old, -1}, 4, 2},
	} {
		t.Run(c.name, func(t *testing.T) {
			config := topicConfig(t, append([]string{"retention.ms=3600000", fmt.Sprint("segment.bytes=", 2*size)}, c.overrides...)...)
			fsys := vfs.NewMem()
			s := openStore(t, fsys, config)
			l := s.log(orders)
			for i, timestamp := range c.timestamps {
				must(t, appendBatch(l, batchAt(int64(i), timestamp)).Err)
			}
			must(t, l.Sync())
			l.AdvanceHighWatermark(c.committed)
			s.dirs[0].enforceRetention(now)
			if first := namesIn(t, fsys, ordersPath, logSuffix)[0]; first != segmentName(c.wantStart, logSuffix) {
				t.Errorf("the first segment is %s", first)
			}
			for _, l := range []*Log{l, openStore(t, fsys.AfterPowerCut(nil), config).log(orders)} {
				if got := checkValues(t, l); got.Start != c.wantStart || got.End != int64(len(c.timestamps)) {
					t.Errorf("got %+v, want a start of %d", got, c.wantStart)
				}
			}
		})
	}
}

func TestRangeOutlivesItsSegment(t *testing.T) {
	fsys := vfs.NewMem()
	s := openStore(t, fsys, topicConfig(t, "retention.ms=1"))
	l := s.log(orders)
	fill(t, l, 3, 1)
	result, err := l.Read(Read{MaxBytes: 1 << 20})
	must(t, err)
	s.dirs[0].enforceRetention(time.Now())
	s.files.closeIdle()
	s.files.closeIdle()
	_, err = l.Read(Read{MaxBytes: 1 << 20})
	wantCode(t, err, protocol.OffsetOutOfRange)
	if n := len(entriesOf(t, result.Records)); n != 3 {
		t.Errorf("the range has %d entries", n)
	}
	must(t, s.close())
	if left := namesIn(t, fsys, ordersPath, deletedSuffix); len(left) > 0 {
		t.Errorf("%v are left", left)
	}
}

func TestRetentionFreesAFullDisk(t *testing.T) {
	fsys := vfs.NewMem()
	s := openStore(t, fsys, topicConfig(t, "retention.ms=1"))
	l := s.log(orders)
	fill(t, l, 3, 1)
	fsys.SetFault(failing(vfs.OpWrite, "", syscall.ENOSPC))
	s.dirs[0].enforceRetention(time.Now())
	if got := namesIn(t, fsys, ordersPath, logSuffix); len(got) != 1 || got[0] != segmentName(3, logSuffix) || s.failures.Load() > 0 {
		t.Errorf("segments are %v after %d failures", got, s.failures.Load())
	}
}

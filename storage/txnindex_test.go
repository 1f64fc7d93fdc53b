package storage

import (
	"errors"
	"strings"
	"testing"

	"gregor/storage/vfs"
)

func TestAbortedTransactionsOutliveTheirIndexes(t *testing.T) {
	const transactions = 20
	config := topicConfig(t, "segment.bytes=1000")
	original := vfs.NewMem()
	s := openStore(t, original, config)
	for i := range int32(transactions) {
		must(t, appendChecked(s.log(orders), checkPassedBy(s.log(orders), 0), i))
		must(t, appendAbort(s.log(orders), 0))
	}
	must(t, s.close())

	remove := func(suffixes ...string) func(*testing.T, vfs.FS) {
		return func(t *testing.T, fsys vfs.FS) {
			for _, suffix := range suffixes {
				for _, name := range namesIn(t, fsys, ordersPath, suffix) {
					must(t, fsys.Remove(ordersPath+name))
				}
			}
		}
	}
	first := ordersPath + segmentName(0, txnIndexSuffix)
	for name, damage := range map[string]func(*testing.T, vfs.FS){
		"every index removed": remove(indexSuffix, timeIndexSuffix, txnIndexSuffix),
		"one emptied, and its offset index removed": func(t *testing.T, fsys vfs.FS) {
			must(t, errors.Join(vfs.WriteFile(fsys, first, nil), fsys.Remove(ordersPath+segmentName(0, indexSuffix))))
		},
		"one removed with its offset index": func(t *testing.T, fsys vfs.FS) {
			must(t, errors.Join(fsys.Remove(first), fsys.Remove(ordersPath+segmentName(0, indexSuffix))))
		},
		"one cut short": func(t *testing.T, fsys vfs.FS) { edit(t, fsys, first, func(b []byte) []byte { return b[:len(b)-3] }) },
		"one overwritten": func(t *testing.T, fsys vfs.FS) {
			edit(t, fsys, first, func(b []byte) []byte { return []byte(strings.Repeat("x", len(b))) })
		},
		"one that Kafka had yet to sync": func(t *testing.T, fsys vfs.FS) {
			must(t, errors.Join(fsys.Remove(first), fsys.Remove("/data/"+cleanShutdownFile),
				vfs.WriteFile(fsys, "/data/recovery-point-offset-checkpoint", []byte("0\n0\n"))))
		},
		"one removed, and the snapshots": func(t *testing.T, fsys vfs.FS) {
			must(t, fsys.Remove(first))
			remove(snapshotSuffix)(t, fsys)
		},
	} {
		t.Run(name, func(t *testing.T) {
			fsys := original.AfterKill()
			damage(t, fsys)
			l := openStore(t, fsys, config).log(orders)
			l.AdvanceHighWatermark(l.Offsets().End)
			if shown := consume(t, l, ReadCommitted); len(shown) > 0 {
				t.Errorf("read_committed gives %d of %d aborted records", len(shown), transactions)
			}
		})
	}
}

package storage

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"path"
	"reflect"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"gregor/protocol"
	"gregor/protocol/record"
	"gregor/storage/vfs"
)

// event is a record or a marker of a log that is never compacted.
type event struct {
	referenceRecord
	// transactionOf is the producer whose transaction this is in or ends, or noProducer.
	transactionOf  int64
	marker, commit bool
}

// history has an event at each offset.
type history []event

// stable returns the last stable offset if the log ended here, and the records below it that were not aborted.
func (h history) stable() (lastStable int64, committed []referenceRecord) {
	lastStable = int64(len(h))
	for i, e := range h {
		end := slices.IndexFunc(h[i:], func(m event) bool { return m.marker && m.transactionOf == e.transactionOf })
		switch {
		case e.marker:
		case e.transactionOf != noProducer && end < 0:
			return e.Offset, committed
		case e.transactionOf == noProducer || h[i+end].commit:
			committed = append(committed, e.referenceRecord)
		}
	}
	return lastStable, committed
}

type model struct {
	*compacted
	luck    *rand.Rand
	history history
	// exposed is below all that a cleaning has not had the right to touch.
	exposed int64
}

func (m *model) appendRecords(transactionOf int64) {
	records := make([]record.Record, 1+m.luck.IntN(5))
	for i := range records {
		r := record.Record{Timestamp: m.now.UnixMilli() + int64(i), Key: fmt.Append(nil, m.luck.IntN(12))}
		if m.luck.IntN(5) > 0 {
			r.Value = fmt.Append(nil, m.luck.Uint32())
		}
		stored := referenceRecord{int64(len(m.history)), r.Timestamp, nullable(r.Key), nullable(r.Value), []referenceHeader{}}
		records[i], m.history = r, append(m.history, event{referenceRecord: stored, transactionOf: transactionOf})
	}
	codec := []record.Codec{record.None, record.None, record.Snappy}[m.luck.IntN(3)]
	m.append(record.Build(record.Header{ProducerID: transactionOf, Transactional: transactionOf != noProducer, Codec: codec}, records...))
}

func (m *model) appendMarker(producerID int64) {
	commit := m.luck.IntN(2) == 0
	m.history = append(m.history, event{transactionOf: producerID, marker: true, commit: commit})
	m.append(record.BuildMarker(producerID, 0, record.Marker{Commit: commit}, m.now.UnixMilli()))
}

// cleanAndPerhapsCrash goes on from what a crash at some call would leave, if the cleaning makes that many.
func (m *model) cleanAndPerhapsCrash() {
	var left atomic.Pointer[vfs.Mem]
	var calls atomic.Int64
	disk, doomed, kill, luck := m.disk, m.luck.Int64N(400), m.luck.IntN(2) == 0, rand.New(rand.NewPCG(m.luck.Uint64(), 0))
	must(m.t, m.Sync())
	m.exposed = max(m.exposed, m.Offsets().LastStable)
	disk.SetFault(func(vfs.Op, string) error {
		if due := calls.Add(1) == doomed; due && kill {
			left.Store(disk.AfterKill())
		} else if due {
			left.Store(disk.AfterPowerCut(luck))
		}
		return nil
	})
	m.clean()
	disk.SetFault(nil)
	if left := left.Load(); left != nil {
		must(m.t, m.store.close())
		m.compacted = m.on(left)
	}
}

func (m *model) step() {
	switch n := m.luck.IntN(100); {
	case n < 25:
		m.appendRecords(noProducer)
	case n < 40:
		m.appendRecords(m.luck.Int64N(3))
	case n < 58:
		m.appendMarker(m.luck.Int64N(3))
	case n < 70:
		m.commit()
	case n < 74:
		m.seal()
	case n < 77:
		offsets := m.Offsets()
		m.Log = m.store.truncate(m.Log, offsets.HighWatermark+m.luck.Int64N(offsets.End-offsets.HighWatermark+1))
		m.history = m.history[:m.Offsets().End]
		m.commit()
	case n < 79:
		m.compacted = m.restarted()
	case n < 82:
		m.expireProducers(time.Now().Add(day))
	case n < 88:
		m.now = m.now.Add(day)
		m.setCleanedByAll(m.Offsets().Cleaned)
	default:
		m.cleanAndPerhapsCrash()
		m.check(m.Log)
	}
}

func (m *model) check(l *Log) {
	m.t.Helper()
	offsets := l.Offsets()
	lastStable, committed := m.history[:offsets.HighWatermark].stable()
	if offsets.End != int64(len(m.history)) || offsets.LastStable != lastStable {
		m.t.Fatalf("the log has %+v, and should be stable to %d of %d", offsets, lastStable, len(m.history))
	}
	var all []referenceRecord
	for _, e := range m.history[:offsets.HighWatermark] {
		if !e.marker {
			all = append(all, e.referenceRecord)
		}
	}
	for isolation, want := range [][]referenceRecord{ReadUncommitted: all, ReadCommitted: committed} {
		got := consume(m.t, l, Isolation(isolation))
		if Isolation(isolation) == ReadCommitted && !maps.Equal(table(got), table(want)) {
			m.t.Fatalf("the log comes to %v, want %v", table(got), table(want))
		}
		for _, r := range want {
			if len(got) > 0 && reflect.DeepEqual(got[0], r) {
				got = got[1:]
			} else if r.Offset >= m.exposed {
				m.t.Fatalf("offset %d is missing at isolation %d", r.Offset, isolation)
			}
		}
		if len(got) > 0 {
			m.t.Fatalf("offset %d should not be seen at isolation %d", got[0].Offset, isolation)
		}
	}
}

func TestCompactedLogMatchesItsModel(t *testing.T) {
	for seed := range uint64(18) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			m := &model{compacted: newCompacted(t, "segment.bytes=600", "file.delete.delay.ms=0"), luck: rand.New(rand.NewPCG(seed, 0))}
			m.cleaner.DedupeBufferBytes = []int64{0, 300, 1 << 20}[seed%3]
			m.compacted = m.restarted()
			for range 250 {
				m.step()
			}
			m.commit()
			m.check(m.copy().Log)

			for producerID := range int64(3) {
				m.appendMarker(producerID)
			}
			m.appendRecords(noProducer)
			m.commit()
			m.seal()
			m.expireProducers(time.Now().Add(day))
			m.age()
			m.exposed = m.Offsets().End
			m.check(m.Log)
			if left := consume(t, m.Log, ReadUncommitted); len(left) != len(table(left)) || len(m.entries()) > 2*len(left)+1 {
				t.Errorf("%d records in %d batches are left for %d keys", len(left), len(m.entries()), len(table(left)))
			}
		})
	}
}

func TestCompactsWhatKafkaWrote(t *testing.T) {
	t.Parallel()
	disk := vfs.NewMem()
	for name, contents := range readArchive(t, "datadirs.tar.gz") {
		must(t, vfs.MkdirAll(disk, path.Dir("/"+name)))
		must(t, vfs.WriteFile(disk, "/"+name, contents))
	}
	config, removed := topicConfig(t, "cleanup.policy=compact", "min.cleanable.dirty.ratio=0"), map[string]int{}
	for broker, budget := range []int64{1 << 20, 1 << 20, 2000} {
		s := openStore(t, disk, config, func(o *Options) {
			o.Dirs, o.Cleaner.DedupeBufferBytes = []string{fmt.Sprint("/broker-", broker)}, budget
		})
		c, before := &compacted{t: t, store: s, now: time.Now()}, map[*Log][]referenceRecord{}
		for _, tp := range s.Partitions() {
			c.Log = s.log(tp)
			c.commit()
			c.seal()
			before[c.Log] = consume(t, c.Log, ReadCommitted)
		}
		for _, tombstones := range []bool{true, false} {
			c.clean()
			for l, all := range before {
				latest := map[string]int64{}
				for _, r := range all {
					if r.Key != nil {
						latest[*r.Key] = r.Offset
					}
				}
				want := slices.DeleteFunc(slices.Clone(all), func(r referenceRecord) bool {
					return r.Key == nil || latest[*r.Key] != r.Offset || r.Value == nil && !tombstones
				})
				if got := consume(t, l, ReadUncommitted); len(got) != len(want) || len(want) > 0 && !reflect.DeepEqual(got, want) {
					t.Errorf("%v has %d records that are not the %d expected", l.partition, len(got), len(want))
				}
				removed[l.partition.Topic] += len(all) - len(want)
				l.SetCleaning(protocol.Cleaning{ByAll: l.Offsets().Cleaned})
			}
			c.now = c.now.Add(2 * day)
		}
	}
	for _, topic := range []string{"profiles", "payments", "__consumer_offsets", "syslog-v0-compressed", "sensors-v1-compressed", "sensors-v1-plain", "upgraded"} {
		if removed[topic] == 0 {
			t.Errorf("%s had nothing to compact", topic)
		}
	}
}

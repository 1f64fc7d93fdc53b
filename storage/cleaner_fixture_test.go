package storage

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"gregor/conf"
	"gregor/protocol"
	"gregor/protocol/record"
	"gregor/storage/vfs"
)

const (
	day = 24 * time.Hour
	// noProducer stands for a producer that is not idempotent.
	noProducer = -1
)

// compacted is a compacted log on a disk in memory, whose cleaner runs only when told, by a clock of the test's.
type compacted struct {
	*Log
	t       *testing.T
	store   *store
	disk    *vfs.Mem
	cleaner conf.Cleaner
	now     time.Time
}

func newCompacted(t *testing.T, settings ...string) *compacted {
	c := &compacted{t: t, cleaner: conf.Cleaner{DedupeBufferBytes: 1 << 20}, now: time.Now()}
	c.open(vfs.NewMem(), topicConfig(t, append([]string{"cleanup.policy=compact", "min.cleanable.dirty.ratio=0", "index.interval.bytes=100"}, settings...)...))
	return c
}

func (c *compacted) open(disk *vfs.Mem, config conf.Topic) {
	c.t.Helper()
	c.disk, c.store = disk, openStore(c.t, disk, config, func(o *Options) { o.Cleaner = c.cleaner })
	c.Log = c.store.log(orders)
}

// on returns the log as a broker finds it on another disk, with everything committed.
func (c *compacted) on(disk *vfs.Mem) *compacted {
	c.t.Helper()
	next := *c
	next.open(disk, *c.Config())
	next.commit()
	return &next
}

func (c *compacted) restarted() *compacted {
	c.t.Helper()
	must(c.t, c.store.close())
	return c.on(c.disk)
}

// copy returns a new replica that has fetched the whole log.
func (c *compacted) copy() *compacted {
	c.t.Helper()
	follower := c.on(vfs.NewMem())
	for _, entry := range c.entries() {
		must(c.t, follower.AppendAsFollower(100, entry))
	}
	follower.commit()
	return follower
}

func (c *compacted) commit() { c.AdvanceHighWatermark(c.Offsets().End) }

// batch returns records that are each "key=value", or a bare key for a tombstone.
func (c *compacted) batch(h record.Header, pairs ...string) []byte {
	records := make([]record.Record, len(pairs))
	for i, pair := range pairs {
		key, value, hasValue := strings.Cut(pair, "=")
		if records[i] = (record.Record{Timestamp: c.now.UnixMilli(), Key: []byte(key)}); hasValue {
			records[i].Value = []byte(value)
		}
	}
	return record.Build(h, records...)
}

func (c *compacted) appendAt(offset int64, batch []byte) {
	c.t.Helper()
	epoch := max(c.LastEpoch(), 0)
	record.Stamp(batch, offset, epoch)
	must(c.t, c.AppendAsFollower(epoch, batch))
}

func (c *compacted) append(batch []byte) {
	c.t.Helper()
	c.appendAt(c.Offsets().End, batch)
}

// write appends and commits one batch.
func (c *compacted) write(pairs ...string) {
	c.t.Helper()
	c.append(c.batch(record.Header{ProducerID: noProducer}, pairs...))
	c.commit()
}

func (c *compacted) writeInTransaction(producerID int64, pairs ...string) {
	c.t.Helper()
	c.append(c.batch(record.Header{ProducerID: producerID, Transactional: true}, pairs...))
	c.commit()
}

func (c *compacted) endTransaction(producerID int64, commit bool) {
	c.t.Helper()
	c.append(record.BuildMarker(producerID, 0, record.Marker{Commit: commit}, c.now.UnixMilli()))
	c.commit()
}

// seal ends the active segment, and waits for what that sets off.
func (c *compacted) seal() {
	c.t.Helper()
	if v := c.currentView(); v.activeSize > 0 && !c.rollIfStillAt(v.End, v.active()) {
		c.t.Fatal("the segment did not roll")
	}
	must(c.t, c.Sync())
	must(c.t, c.saveState())
}

// clean runs the cleaner for as long as it has keys left, and returns how many passes that took.
func (c *compacted) clean() (passes int) {
	for passes = 1; c.store.cleanLogs(func() time.Time { return c.now }); {
		passes++
	}
	return passes
}

func (c *compacted) setCleanedByAll(offset int64) { c.SetCleaning(protocol.Cleaning{ByAll: offset}) }

// age cleans the log as its only replica would over some days, without its producers.
func (c *compacted) age() {
	c.expireProducers(c.now.Add(day))
	for range 4 {
		c.clean()
		c.setCleanedByAll(c.Offsets().Cleaned)
		c.now = c.now.Add(2 * day)
	}
}

func (c *compacted) entries() (entries [][]byte) {
	c.t.Helper()
	for next := c.Offsets().Start; next < c.Offsets().End; {
		result, err := c.Read(Read{Offset: next, MaxBytes: 1 << 20, AtLeastOne: true, Isolation: ReadAll})
		must(c.t, err)
		if result.Records.Length == 0 {
			break
		}
		entries = append(entries, entriesOf(c.t, result.Records)...)
		h, _ := record.ParseHeader(entries[len(entries)-1])
		next = h.LastOffset + 1
	}
	return entries
}

func wordRecord(offset int64, key, value *string) string {
	if value == nil {
		return fmt.Sprintf("%d:%s", offset, *key)
	}
	return fmt.Sprintf("%d:%s=%s", offset, *key, *value)
}

// want checks all that the log stores: records as they were written, markers, and empty batches, each after its offset.
func (c *compacted) want(want string) {
	c.t.Helper()
	var words []string
	for _, entry := range c.entries() {
		h, _ := record.ParseHeader(entry)
		marker, notMarker := record.ParseMarker(entry)
		switch {
		case h.RecordCount == 0:
			words = append(words, fmt.Sprintf("%d:EMPTY", h.LastOffset))
		case notMarker == nil:
			words = append(words, fmt.Sprintf("%d:%s", h.LastOffset, map[bool]string{true: "COMMIT", false: "ABORT"}[marker.Commit]))
		default:
			for r, err := range record.Records(entry) {
				must(c.t, err)
				words = append(words, wordRecord(r.Offset, nullable(r.Key), nullable(r.Value)))
			}
		}
	}
	if got := strings.Join(words, " "); got != want {
		c.t.Fatalf("the log has %q, want %q", got, want)
	}
}

// wantCommitted checks what a read_committed consumer gets.
func (c *compacted) wantCommitted(want string) {
	c.t.Helper()
	var words []string
	for _, r := range consume(c.t, c.Log, ReadCommitted) {
		words = append(words, wordRecord(r.Offset, r.Key, r.Value))
	}
	if got := strings.Join(words, " "); got != want {
		c.t.Fatalf("a consumer gets %q, want %q", got, want)
	}
}

func (c *compacted) wantBases(want ...int64) {
	c.t.Helper()
	var got []int64
	for _, name := range namesIn(c.t, c.disk, ordersPath, logSuffix) {
		base, _, _ := parseSegmentName(name)
		got = append(got, base)
	}
	if !slices.Equal(got, want) {
		c.t.Fatalf("the segments begin at %v, want %v", got, want)
	}
}

// table returns what a consumer makes of records: each key's last value, unless that is a tombstone.
func table(records []referenceRecord) map[string]string {
	values := map[string]string{}
	for _, r := range records {
		switch {
		case r.Key == nil:
		case r.Value == nil:
			delete(values, *r.Key)
		default:
			values[*r.Key] = *r.Value
		}
	}
	return values
}

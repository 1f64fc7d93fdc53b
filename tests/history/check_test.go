package history

import (
	"slices"
	"strings"
	"testing"
	"time"
)

var (
	kept, other = Partition{Topic: "kept"}, Partition{Topic: "other"}
	compacted   = Partition{Topic: "compacted"}
	expiring    = Partition{Topic: "expiring"}

	dirty, clean = Reader{Name: "dirty"}, Reader{Name: "clean", ReadCommitted: true}
)

// recordOf reads "ID", "ID:KEY" or, for a tombstone, "ID:KEY-".
func recordOf(text string) Record {
	id, key, _ := strings.Cut(text, ":")
	if key, deleted := strings.CutSuffix(key, "-"); deleted {
		return Record{ID: id, Key: key}
	}
	return Record{ID: id, Key: key, Value: "value of " + id}
}

// logOf reads a word for each offset: a record, which is transactional if it starts with t; "commit"; "abort"; or "_" for a gap.
func logOf(text string) (log Log) {
	for word := range strings.FieldsSeq(text) {
		e := Entry{Offset: log.End, TimeMs: 1000}
		switch log.End++; {
		case word == "_":
			continue
		case word == "commit":
			e.Role = CommitMarker
		case word == "abort":
			e.Role = AbortMarker
		case word[0] == 't':
			e.Record, e.Role = recordOf(word), Transactional
		default:
			e.Record = recordOf(word)
		}
		log.Entries = append(log.Entries, e)
	}
	return log
}

// store gives a partition its replicas, the leader first. A single log stands for two that are the same.
func (h *History) store(p Partition, logs ...string) {
	policy := map[Partition]Policy{compacted: Compacted, expiring: Expiring}[p]
	h.Final[p] = &Final{Policy: policy, HighWatermark: logOf(logs[0]).End, Replicas: map[int32]Log{0: logOf(logs[0]), 1: logOf(logs[len(logs)-1])}}
}

// write notes that each record of a log was acknowledged at its offset. Transaction t1 has the records t1a, t1b and so on.
func (h *History) write(p Partition, log string) {
	for _, e := range logOf(log).Entries {
		w := Write{Record: e.Record, Partition: p, Producer: "producer", Outcome: Acknowledged, Offset: e.Offset}
		if e.Role == Transactional {
			w.Transaction = e.ID[:2]
		}
		if !e.isMarker() {
			h.Writes = append(h.Writes, w)
		}
	}
}

func (h *History) written(id string) *Write {
	return &h.Writes[slices.IndexFunc(h.Writes, func(w Write) bool { return w.ID == id })]
}

func (h *History) read(reader Reader, p Partition, log string) {
	for _, e := range logOf(log).Entries {
		h.Reads = append(h.Reads, Read{Record: e.Record, Partition: p, Offset: e.Offset, Reader: reader})
	}
}

func (h *History) commit(offset int64, outcome Outcome, begin, end int64) {
	h.Commits = append(h.Commits, Commit{Position: Position{"group", kept, offset}, Span: Span{begin, end}, Outcome: outcome})
}

func (h *History) fetch(offset, begin, end int64) {
	h.Fetches = append(h.Fetches, Fetch{Position{"group", kept, offset}, Span{begin, end}})
}

// sound is a history with nothing wrong, which each case changes a little.
func sound() *History {
	h := &History{Final: map[Partition]*Final{}, Transactions: map[string]Outcome{"t1": Acknowledged, "t2": Failed}}
	for p, log := range map[Partition]string{kept: "a b c", other: "t1a t1b commit t2a abort", compacted: "p:x q:y r:x s:y-"} {
		h.write(p, log)
		h.store(p, log)
	}
	h.commit(1, Acknowledged, 10, 11)
	h.commit(2, Acknowledged, 20, 21)
	return h
}

func TestCheck(t *testing.T) {
	const allowed Kind = ""
	for _, test := range []struct {
		name   string
		want   Kind
		change func(*History)
	}{
		{"nothing wrong", allowed, func(*History) {}},

		{"an acknowledged record is gone", Lost, func(h *History) { h.store(kept, "a b") }},
		{"an acknowledged record is overwritten", Lost, func(h *History) {
			h.write(kept, "_ _ d")
			h.store(kept, "a b d")
		}},
		{"a record that was only read is gone", Lost, func(h *History) {
			h.written("c").Outcome = Unknown
			h.read(dirty, kept, "a b c")
			h.store(kept, "a b")
		}},
		{"a record that nobody heard of again is gone", allowed, func(h *History) {
			h.written("c").Outcome = Unknown
			h.store(kept, "a b")
		}},
		{"a value has changed", Invented, func(h *History) { h.written("c").Value = "another" }},
		{"nobody wrote a record", Invented, func(h *History) { h.store(kept, "a b c d") }},
		{"a write failed and is there", Invented, func(h *History) { h.written("c").Outcome = Failed }},

		{"compaction takes what it may", allowed, func(h *History) { h.store(compacted, "_ _ r:x _", "p:x q:y r:x s:y-") }},
		{"compaction takes the latest value", Lost, func(h *History) { h.store(compacted, "_ _ _ s:y-") }},
		{"compaction takes a tombstone before its value", Lost, func(h *History) { h.store(compacted, "_ q:y r:x _") }},
		{"a tombstone in doubt explains a missing key", allowed, func(h *History) {
			h.Writes = append(h.Writes, Write{Record: recordOf("u:x-"), Partition: compacted, Producer: "producer"})
			h.store(compacted, "_ _ _ _ _")
		}},
		{"an aborted value displaces a committed one", Lost, func(h *History) {
			h.write(compacted, "_ _ _ _ t2b:x")
			h.store(compacted, "_ _ _ _ t2b:x abort")
		}},

		{"a follower has another record", Diverged, func(h *History) { h.store(kept, "a b c", "a b d") }},
		{"a follower is short", Diverged, func(h *History) { h.store(kept, "a b c", "a b") }},
		{"a follower has a hole", Diverged, func(h *History) { h.store(kept, "a b c", "a b _") }},
		{"a follower has another outcome", Diverged, func(h *History) { h.store(other, "t1a t1b commit t2a abort", "t1a t1b commit t2a commit") }},
		{"a follower keeps a deleted key", Diverged, func(h *History) { h.store(compacted, "_ _ r:x _", "_ q:y r:x _") }},
		{"replicas differ above the high watermark", allowed, func(h *History) { h.store(kept, "a b c", "a b c d") }},
		{"retention has got further on one replica", allowed, func(h *History) {
			h.store(expiring, "m n", "_ n")
			h.Final[expiring].Replicas[1] = Log{Start: 1, End: 2, Entries: logOf("_ n").Entries}
		}},
		{"a record outlives its topic", Revived, func(h *History) {
			h.store(expiring, "m")
			h.Deleted = map[string]time.Time{expiring.Topic: time.UnixMilli(1001)}
		}},

		{"a write is stored twice", Duplicated, func(h *History) { h.store(kept, "a b c c") }},
		{"a write with acks=1 is stored twice", allowed, func(h *History) {
			h.written("c").Producer = ""
			h.store(kept, "a b c c")
		}},
		{"writes change places", Reordered, func(h *History) {
			h.written("b").Offset, h.written("c").Offset = 2, 1
			h.store(kept, "a c b")
		}},
		{"a consumer passes over a record", Skipped, func(h *History) { h.read(dirty, kept, "a _ c") }},
		{"a consumer reads twice and stops early", allowed, func(h *History) {
			h.read(dirty, kept, "a b")
			h.read(dirty, kept, "_ b")
		}},
		{"read_committed gives half a transaction", Skipped, func(h *History) { h.read(clean, other, "_ t1b") }},
		{"the last reader misses a key", Skipped, func(h *History) { h.read(Reader{ReadCommitted: true, Last: true}, compacted, "_ _ _ s:y-") }},

		{"a committed transaction is aborted", Torn, func(h *History) { h.store(other, "t1a t1b abort t2a abort") }},
		{"an aborted transaction is committed", Torn, func(h *History) { h.store(other, "t1a t1b commit t2a commit") }},
		{"a transaction in doubt commits", allowed, func(h *History) { h.Transactions["t1"] = Unknown }},
		{"a transaction in doubt commits in one partition of two", Torn, func(h *History) {
			h.Transactions["t2"] = Unknown
			h.write(kept, "_ _ _ t2b")
			h.store(kept, "a b c t2b commit")
		}},
		{"read_committed gives an aborted record", DirtyRead, func(h *History) { h.read(clean, other, "t1a t1b _ t2a") }},
		{"read_uncommitted gives an aborted record", allowed, func(h *History) { h.read(dirty, other, "t1a t1b _ t2a") }},
		{"copies and offsets agree", allowed, func(h *History) { h.copied(2, "a", "b") }},
		{"offsets are committed without their copies", Torn, func(h *History) { h.copied(3, "a", "b") }},
		{"copies are committed without their offsets", Torn, func(h *History) { h.copied(1, "b", "a") }},
		{"a record is copied twice", Torn, func(h *History) { h.copied(1, "a", "a") }},

		{"a fetch gives the last commit", allowed, func(h *History) { h.fetch(2, 30, 31) }},
		{"a fetch gives an earlier commit", StaleOffset, func(h *History) { h.fetch(1, 30, 31) }},
		{"a fetch gives no commit", StaleOffset, func(h *History) { h.fetch(noOffset, 12, 13) }},
		{"a fetch gives a commit yet to be made", StaleOffset, func(h *History) { h.fetch(2, 12, 13) }},
		{"a fetch overlaps a commit", allowed, func(h *History) {
			h.fetch(1, 19, 22)
			h.fetch(2, 19, 22)
		}},
		{"a commit in doubt arrives late", allowed, func(h *History) {
			h.commit(7, Unknown, 1, 2)
			h.fetch(7, 30, 31)
		}},
		{"a second copy of a commit arrives late", allowed, func(h *History) {
			h.Commits[0].Repeated = true
			h.fetch(1, 30, 31)
		}},

		{"a deposed controller elects", Usurped, func(h *History) { h.Elections = []Election{{By: 2, Reigning: 2}, {By: 2, Reigning: 3}} }},
		{"the cluster does not recover", Unsettled, func(h *History) { h.Final, h.Unsettled = nil, []string{"no controller"} }},
	} {
		t.Run(test.name, func(t *testing.T) {
			h := sound()
			test.change(h)
			got := h.Check()
			if (len(got) == 0) != (test.want == allowed) || slices.ContainsFunc(got, func(v Violation) bool { return v.Kind != test.want }) {
				t.Errorf("got %q, want only %q", got, test.want)
			}
		})
	}
}

// copied makes the records of t1 copies of these, with this offset committed.
func (h *History) copied(offset int64, first, second string) {
	h.written("t1a").CopyOf, h.written("t1b").CopyOf, h.Copied = first, second, map[Partition]int64{kept: offset}
}

package history

import (
	"fmt"
	"maps"
	"slices"
)

type place struct {
	partition Partition
	offset    int64
}

// checkSightings holds every acknowledgement, read and stored record against the others.
func (c *checker) checkSightings() {
	occupants := map[place]string{}
	sight := func(r Record, p Partition, offset int64, how string) {
		w := c.writes[r.ID]
		if w == nil || w.Record != r || w.Partition != p || w.Outcome == Failed {
			c.report(Invented, "%q was %s at offset %d of %v, and nobody wrote it so", r, how, offset, p)
			return
		}
		if other, taken := occupants[place{p, offset}]; taken && other != r.ID {
			c.report(Lost, "%s had offset %d of %v, where %s was %s", other, offset, p, r.ID, how)
		}
		if other, placed := c.offsets[r.ID]; placed && other != offset && w.Producer != "" {
			c.report(Duplicated, "%s had offset %d of %v, and was %s at %d", r.ID, other, p, how, offset)
		}
		occupants[place{p, offset}], c.offsets[r.ID] = r.ID, offset
		if c.has(p, Kept) {
			log := c.Final[p].leaderLog()
			if i, found := search(log.Entries, offset); !found || log.Entries[i].isMarker() {
				c.report(Lost, "%s was %s at offset %d of %v, and its leader has no record there", r.ID, how, offset, p)
			}
		}
	}
	for _, w := range c.Writes {
		if w.Outcome == Acknowledged {
			sight(w.Record, w.Partition, w.Offset, "acknowledged")
		}
	}
	for _, r := range c.Reads {
		sight(r.Record, r.Partition, r.Offset, "read")
	}
	for p, final := range c.Final {
		if final.Policy == Expiring || isInternal(p.Topic) {
			continue
		}
		for _, e := range final.leaderLog().Entries {
			if !e.isMarker() {
				sight(e.Record, p, e.Offset, "stored")
			}
		}
	}
}

// checkSequences looks for the writes of an idempotent producer out of turn.
func (c *checker) checkSequences(p Partition, log Log) {
	turns := map[string]int{}
	for i, w := range c.Writes {
		if w.Partition == p && w.Producer != "" {
			turns[w.ID] = i
		}
	}
	latest := map[string]Entry{} // by producer
	for _, e := range log.Entries {
		turn, sequenced := turns[e.ID]
		if !sequenced {
			continue
		}
		producer := c.Writes[turn].Producer
		if before, found := latest[producer]; found && turns[before.ID] > turn {
			c.report(Reordered, "%v has %v after %v", p, e, before)
		}
		latest[producer] = e
	}
}

// checkCompaction demands the last write of each key that is known to have taken effect, or a later one.
func (c *checker) checkCompaction() {
	type key struct {
		partition Partition
		name      string
	}
	latest := map[key]*Write{}
	// deletedBelow is the highest offset that a tombstone may have had.
	deletedBelow := map[key]int64{}
	for i := range c.Writes {
		w := &c.Writes[i]
		outcome, k := Acknowledged, key{w.Partition, w.Key}
		if w.Transaction != "" {
			outcome = c.outcomes[w.Transaction]
		}
		if !c.has(w.Partition, Compacted) || outcome == Failed || w.Outcome == Failed {
			continue
		}
		offset, placed := c.offsets[w.ID]
		if !placed {
			offset = c.Final[w.Partition].HighWatermark
		}
		if w.Value == "" {
			deletedBelow[k] = max(deletedBelow[k], offset)
		}
		if placed && outcome == Acknowledged && (latest[k] == nil || c.offsets[latest[k].ID] < offset) {
			latest[k] = w
		}
	}
	tables := map[Partition]map[string]Entry{}
	for k, w := range latest {
		if tables[k.partition] == nil {
			tables[k.partition] = replay(c.visible[k.partition])
		}
		offset := c.offsets[w.ID]
		if e, found := tables[k.partition][k.name]; found && e.Offset < offset {
			c.report(Lost, "%s set key %s at offset %d of %v, which replays to the older %v", w.ID, k.name, offset, k.partition, e)
		} else if !found && deletedBelow[k] < offset {
			c.report(Lost, "%s set key %s at offset %d of %v, which replays without that key", w.ID, k.name, offset, k.partition)
		}
	}
}

// checkReaders looks for records that a reader passed over. It may read some twice, as a group does after a rebalance.
func (c *checker) checkReaders() {
	type reading struct {
		reader    Reader
		partition Partition
	}
	seen := map[reading]map[int64]bool{}
	for _, r := range c.Reads {
		k := reading{r.Reader, r.Partition}
		if seen[k] == nil {
			seen[k] = map[int64]bool{}
		}
		seen[k][r.Offset] = true
	}
	for k, offsets := range seen {
		var due []Entry
		switch {
		case c.has(k.partition, Kept) && k.reader.ReadCommitted:
			due = c.visible[k.partition]
		case c.has(k.partition, Kept):
			due = c.Final[k.partition].leaderLog().Entries
		case c.has(k.partition, Compacted) && k.reader.Last:
			due = slices.Collect(maps.Values(replay(c.visible[k.partition])))
		}
		reached := slices.Max(slices.Collect(maps.Keys(offsets)))
		for _, e := range due {
			if e.Offset < reached && !e.isMarker() && !offsets[e.Offset] {
				c.report(Skipped, "%s read %v up to offset %d without %v", k.reader.Name, k.partition, reached, e)
			}
		}
	}
}

// checkReplicas holds each replica against the leader, below the high watermark.
func (c *checker) checkReplicas(p Partition, final *Final) {
	for _, id := range slices.Sorted(maps.Keys(final.Replicas)) {
		log := final.Replicas[id]
		if log.End < final.HighWatermark {
			c.report(Diverged, "%v ends at %d on broker %d, below its high watermark of %d", p, log.End, id, final.HighWatermark)
		} else if difference := final.compare(log); difference != "" {
			c.report(Diverged, "%v on broker %d %s on its leader %d", p, id, difference, final.Leader)
		}
		if deleted, was := c.Deleted[p.Topic]; was {
			if i := slices.IndexFunc(log.Entries, func(e Entry) bool { return !e.isMarker() && e.TimeMs < deleted.UnixMilli() }); i >= 0 {
				c.report(Revived, "%v on broker %d has %v, from before the topic was deleted", p, id, log.Entries[i])
			}
		}
	}
}

// compare says how a log differs from the leader's, if it does.
func (f *Final) compare(log Log) string {
	leader, from := f.leaderLog(), int64(0)
	switch f.Policy {
	case Compacted:
		return f.compareTables(log)
	case Expiring:
		from = max(log.Start, leader.Start)
	}
	own, leaders := between(log.Entries, from, f.HighWatermark), between(leader.Entries, from, f.HighWatermark)
	for i := range min(len(own), len(leaders)) {
		if own[i] != leaders[i] {
			return fmt.Sprintf("has %v, against %v", own[i], leaders[i])
		}
	}
	if len(own) != len(leaders) {
		return fmt.Sprintf("has %d entries, against %d", len(own), len(leaders))
	}
	return ""
}

// compareTables is compare for logs that are compacted apart.
func (f *Final) compareTables(log Log) string {
	leader := f.leaderLog()
	for _, e := range between(log.Entries, 0, f.HighWatermark) {
		if i, found := search(leader.Entries, e.Offset); found && leader.Entries[i] != e {
			return fmt.Sprintf("has %v, against %v", e, leader.Entries[i])
		}
	}
	own, leaders := replay(log.visible()), replay(leader.visible())
	// A coordinator may have written on while the brokers were being stopped.
	for _, l := range []Log{log, leader} {
		for _, e := range between(l.Entries, f.HighWatermark, l.End) {
			delete(own, e.Key)
			delete(leaders, e.Key)
		}
	}
	for _, table := range []map[string]Entry{own, leaders} {
		for key := range table {
			if own[key] != leaders[key] {
				return fmt.Sprintf("replays key %q to %s, against %s", key, describe(own, key), describe(leaders, key))
			}
		}
	}
	return ""
}

func describe(table map[string]Entry, key string) string {
	if e, found := table[key]; found {
		return e.String()
	}
	return "nothing"
}

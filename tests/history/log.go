package history

import (
	"cmp"
	"slices"
)

func (f *Final) leaderLog() Log { return f.Replicas[f.Leader] }

func search(entries []Entry, offset int64) (int, bool) {
	return slices.BinarySearchFunc(entries, offset, func(e Entry, offset int64) int { return cmp.Compare(e.Offset, offset) })
}

// between returns the entries from one offset and below another.
func between(entries []Entry, from, to int64) []Entry {
	first, _ := search(entries, from)
	end, _ := search(entries, to)
	return entries[first:max(first, end)]
}

func (e Entry) isMarker() bool { return e.Role == CommitMarker || e.Role == AbortMarker }

// visible returns the records that are outside transactions, or in ones that the log shows to be committed.
func (l Log) visible() []Entry {
	var visible []Entry
	nextMarker := map[int64]Role{} // by producer id
	for _, e := range slices.Backward(l.Entries) {
		if e.isMarker() {
			nextMarker[e.ProducerID] = e.Role
		} else if e.Role == Plain || nextMarker[e.ProducerID] == CommitMarker {
			visible = append(visible, e)
		}
	}
	slices.Reverse(visible)
	return visible
}

// replay returns the last record of each key that has not been deleted.
func replay(visible []Entry) map[string]Entry {
	table := map[string]Entry{}
	for _, e := range visible {
		if table[e.Key] = e; e.Value == "" {
			delete(table, e.Key)
		}
	}
	return table
}

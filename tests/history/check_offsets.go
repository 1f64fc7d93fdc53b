package history

import (
	"cmp"
	"slices"
	"sort"
)

const noOffset = -1

// checkOffsets demands that each fetch gives the offset of a commit which may have been the latest.
func (c *checker) checkOffsets() {
	commits := map[Position][]Commit{}
	acknowledged := map[Position][]Commit{} // at noOffset, in the order of their ends
	for _, commit := range c.Commits {
		commits[commit.Position] = append(commits[commit.Position], commit)
		if commit.Outcome == Acknowledged {
			slot := commit.at(noOffset)
			acknowledged[slot] = append(acknowledged[slot], commit)
		}
	}
	for _, all := range acknowledged {
		slices.SortFunc(all, func(a, b Commit) int { return cmp.Compare(a.End, b.End) })
	}
	for _, fetch := range c.Fetches {
		all := acknowledged[fetch.at(noOffset)]
		last := Commit{Position: fetch.at(noOffset)}
		if n := sort.Search(len(all), func(i int) bool { return all[i].End > fetch.Begin }); n > 0 {
			last = all[n-1]
		}
		mayBeLatest := func(commit Commit) bool {
			lingers := commit.Outcome == Unknown || commit.Repeated
			return commit.Begin < fetch.End && (lingers || commit.Outcome == Acknowledged && commit.End > last.Begin)
		}
		if fetch.Offset != last.Offset && !slices.ContainsFunc(commits[fetch.Position], mayBeLatest) {
			c.report(StaleOffset, "group %s has offset %d in %v, after %d was acknowledged", fetch.Group, fetch.Offset, fetch.Partition, last.Offset)
		}
	}
}

func (p Position) at(offset int64) Position {
	p.Offset = offset
	return p
}

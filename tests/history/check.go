package history

import (
	"fmt"
	"maps"
	"slices"
)

// Kind is a way in which a promise is broken.
type Kind string

// The kinds of violation.
const (
	// Lost is a record that was acknowledged or read, and is not at its offset in the end.
	Lost Kind = "lost"
	// Invented is a record that nobody wrote there, or whose write had failed.
	Invented Kind = "invented"
	// Revived is a record from before its topic was deleted.
	Revived Kind = "revived"
	// Diverged is a replica that differs from its leader below the high watermark.
	Diverged Kind = "diverged"
	// Duplicated and Reordered are about the writes of an idempotent producer.
	Duplicated Kind = "duplicated"
	Reordered  Kind = "reordered"
	// Skipped is a record that a consumer passed over.
	Skipped Kind = "skipped"
	// Torn is a transaction of which only a part took effect, offsets included, or the opposite of what its producer was told.
	Torn Kind = "torn"
	// DirtyRead is a record that read_committed gave out and whose transaction aborted.
	DirtyRead Kind = "dirty read"
	// StaleOffset is a group's offset that an acknowledged commit had replaced, or that nobody committed.
	StaleOffset Kind = "stale offset"
	// Usurped is an election by a controller that had been deposed.
	Usurped Kind = "usurped"
	// Unsettled is whatever did not recover in time once the faults had stopped.
	Unsettled Kind = "unsettled"
)

// Violation is a broken promise.
type Violation struct {
	Kind   Kind
	Detail string
}

func (v Violation) String() string { return string(v.Kind) + ": " + v.Detail }

// maxOfAKind keeps one fault from burying the others.
const maxOfAKind = 5

type checker struct {
	*History
	writes map[string]*Write // by ID
	// offsets has where each write is known to have landed, by ID.
	offsets map[string]int64
	// visible has what read_committed should give of each leader's log.
	visible map[Partition][]Entry
	// outcomes are those of Transactions, and what the logs say of those in doubt.
	outcomes map[string]Outcome

	violations []Violation
	counts     map[Kind]int
}

// Check returns the first few violations of each kind.
func (h *History) Check() []Violation {
	c := &checker{
		History: h, writes: map[string]*Write{}, offsets: map[string]int64{},
		visible: map[Partition][]Entry{}, outcomes: map[string]Outcome{}, counts: map[Kind]int{},
	}
	for i := range h.Writes {
		c.writes[h.Writes[i].ID] = &h.Writes[i]
	}
	for p, final := range h.Final {
		c.visible[p] = final.leaderLog().visible()
	}
	c.checkSightings()
	c.checkTransactions()
	for _, p := range slices.SortedFunc(maps.Keys(h.Final), Partition.Compare) {
		c.checkReplicas(p, h.Final[p])
		c.checkSequences(p, h.Final[p].leaderLog())
	}
	c.checkCompaction()
	c.checkReaders()
	c.checkCopies()
	c.checkOffsets()
	for _, e := range h.Elections {
		if e.By < e.Reigning {
			c.report(Usurped, "controller %d began epoch %d of %v after controller %d was elected", e.By, e.LeaderEpoch, e.Partition, e.Reigning)
		}
	}
	for _, what := range h.Unsettled {
		c.report(Unsettled, "%s", what)
	}
	return c.violations
}

func (c *checker) report(kind Kind, format string, args ...any) {
	if c.counts[kind]++; c.counts[kind] <= maxOfAKind {
		c.violations = append(c.violations, Violation{kind, fmt.Sprintf(format, args...)})
	}
}

// has reports whether the cluster settled with p under this policy.
func (c *checker) has(p Partition, policy Policy) bool {
	return c.Final[p] != nil && c.Final[p].Policy == policy
}

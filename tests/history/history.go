package history

import (
	"cmp"
	"fmt"
	"time"

	"gregor/protocol"
)

// Partition names a partition.
type Partition = protocol.TopicPartition

// History is all that clients were told, and all that was left at the end.
type History struct {
	// Writes are in the order in which each producer sent them.
	Writes []Write
	// Transactions has the outcome of each commit. One that was never asked for has Failed.
	Transactions map[string]Outcome
	Reads        []Read
	Commits      []Commit
	Fetches      []Fetch
	// Deleted has, by topic, when the last deletion that was acknowledged was asked for.
	Deleted map[string]time.Time
	// Elections is for a caller that can see every write to ZooKeeper to fill in.
	Elections []Election

	// Unsettled says what was still amiss when the time for recovery ran out.
	Unsettled []string
	// Final has every partition of the settled cluster, internal ones too.
	Final map[Partition]*Final
	// Copied is how far the group that copies in transactions had committed in the end.
	Copied map[Partition]int64
}

// Outcome is what a client knows of something that it asked for.
type Outcome int

// A request is Unknown until it is certain that it took effect, or that it never will.
const (
	Unknown Outcome = iota
	Acknowledged
	Failed
)

// Record is a record's content. No two writes have the same ID, and an empty Value is a tombstone.
type Record struct{ ID, Key, Value string }

// Write is a record that a producer sent.
type Write struct {
	Record
	Partition Partition
	// Producer names one life of an idempotent producer. It is empty for a write with acks=1, which promises nothing.
	Producer    string
	Transaction string
	// CopyOf is the ID of the record that this one stands for, if it is a copy.
	CopyOf  string
	Outcome Outcome
	Offset  int64 // if acknowledged
}

// Read is a record that a consumer got.
type Read struct {
	Record
	Partition Partition
	Offset    int64
	Reader    Reader
}

// Reader is a consumer, or a whole group, that began at the start of its partitions.
type Reader struct {
	Name          string
	ReadCommitted bool
	// Last says that it began once the cluster had settled, and read to the end.
	Last bool
}

// Span places a request among the others, on a clock that never shows the same time twice.
type Span struct{ Begin, End int64 }

// Position is a group's offset in a partition, or -1 if it has none.
type Position struct {
	Group     string
	Partition Partition
	Offset    int64
}

// Commit is an offset commit outside a transaction.
type Commit struct {
	Position
	Span
	Outcome Outcome
	// Repeated says that the client sent it more than once, so that a copy may arrive at any later time.
	Repeated bool
}

// Fetch is an offset that was read from a broker known to be the coordinator at some time since Begin.
type Fetch struct {
	Position
	Span
}

// Election is a new leader epoch in ZooKeeper.
type Election struct {
	Partition   Partition
	LeaderEpoch int32
	// By is the epoch of the controller that wrote it, and Reigning the latest controller epoch before that write.
	By, Reigning int32
}

// Policy says which records a partition may drop.
type Policy int

// The policies. Writes to an Expiring partition are not recorded.
const (
	Kept Policy = iota
	Compacted
	Expiring
)

// Final is a partition once the cluster has settled.
type Final struct {
	Policy        Policy
	Leader        int32
	HighWatermark int64
	// Replicas has a log for each assigned broker. Inspect reads them.
	Replicas map[int32]Log
}

// Log is what a replica has on disk.
type Log struct {
	Start, End int64
	Entries    []Entry
}

// Entry is a record or a transaction marker in a log.
type Entry struct {
	Record
	Offset      int64
	LeaderEpoch int32
	TimeMs      int64
	ProducerID  int64
	Role        Role
}

// Role is an entry's part in transactions.
type Role int

// The roles.
const (
	Plain Role = iota
	Transactional
	CommitMarker
	AbortMarker
)

func (e Entry) String() string {
	what := cmp.Or(e.ID, map[Role]string{CommitMarker: "a commit marker", AbortMarker: "an abort marker"}[e.Role], "a record")
	return fmt.Sprintf("%s at offset %d in epoch %d", what, e.Offset, e.LeaderEpoch)
}

// Summary counts what a history holds.
type Summary struct {
	Acknowledged, Unacknowledged, Reads int // records
	Committed, Aborted, InDoubt         int // transactions
	Commits, Copied, Elections          int
}

// Summary says how much the workloads got done.
func (h *History) Summary() Summary {
	var writes, transactions, commits [Failed + 1]int
	for _, w := range h.Writes {
		writes[w.Outcome]++
	}
	for _, outcome := range h.Transactions {
		transactions[outcome]++
	}
	for _, c := range h.Commits {
		commits[c.Outcome]++
	}
	s := Summary{
		Acknowledged: writes[Acknowledged], Unacknowledged: writes[Unknown] + writes[Failed], Reads: len(h.Reads),
		Committed: transactions[Acknowledged], Aborted: transactions[Failed], InDoubt: transactions[Unknown],
		Commits: commits[Acknowledged], Elections: len(h.Elections),
	}
	for _, offset := range h.Copied {
		s.Copied += int(max(offset, 0))
	}
	return s
}

// Add returns the sum of two summaries.
func (s Summary) Add(o Summary) Summary {
	return Summary{
		s.Acknowledged + o.Acknowledged, s.Unacknowledged + o.Unacknowledged, s.Reads + o.Reads,
		s.Committed + o.Committed, s.Aborted + o.Aborted, s.InDoubt + o.InDoubt,
		s.Commits + o.Commits, s.Copied + o.Copied, s.Elections + o.Elections,
	}
}

func (s Summary) String() string {
	return fmt.Sprintf("%d records acknowledged, %d not, %d read, %d copied; %d transactions committed, %d aborted, %d in doubt; %d offset commits; %d elections",
		s.Acknowledged, s.Unacknowledged, s.Reads, s.Copied, s.Committed, s.Aborted, s.InDoubt, s.Commits, s.Elections)
}

package embedded

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Store keeps a server's state as opaque records. Its methods are called one
// at a time.
type Store interface {
	// Load calls restore for every record, in any order, and stops at the
	// first error. A record's Value is only valid during the call.
	Load(restore func(Record) error) error
	// Commit applies records, which are sorted by key, all or not at all. When
	// it returns nil they survive a power cut. An error stops the server.
	Commit(records []Record) error
	// Close releases the store.
	Close() error
}

// Record is one entry of a Store. In a commit, a nil Value deletes the key.
type Record struct {
	Key   string
	Value []byte
}

// A znode's key is its path. Changing these keys, or how their values are
// encoded, needs a new formatVersion.
const (
	zxidKey       = "zxid"
	sessionPrefix = "session/"
)

// batch is what the next commit must write, and whose output waits for it.
type batch struct {
	paths    map[string]struct{}
	sessions map[int64]struct{}
	// output holds how many bytes each connection had queued in all.
	output map[*conn]int64
}

func newBatch() batch {
	return batch{map[string]struct{}{}, map[int64]struct{}{}, map[*conn]int64{}}
}

func (b batch) empty() bool { return len(b.paths)+len(b.sessions)+len(b.output) == 0 }

// commitUntilStopped is the only place that releases output. A batch of reads
// costs no commit, yet still waits its turn behind the writes that it saw.
func (s *Server) commitUntilStopped() error {
	for {
		records, output, ok := s.nextBatch()
		if !ok {
			return nil
		}
		if len(records) > 0 {
			slices.SortFunc(records, func(a, b Record) int { return strings.Compare(a.Key, b.Key) })
			if err := s.store.Commit(records); err != nil {
				return err
			}
		}
		s.mu.Lock()
		for c, queued := range output {
			c.release(queued)
		}
		s.mu.Unlock()
	}
}

// nextBatch waits for work. It reports false once the server has stopped.
func (s *Server) nextBatch() (records []Record, output map[*conn]int64, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.pending.empty() && !s.stopped {
		s.work.Wait()
	}
	if s.stopped {
		return nil, nil, false
	}
	b := s.pending
	s.pending = newBatch()
	return s.records(b), b.output, true
}

// records encodes the present state of everything that b touched.
func (s *Server) records(b batch) []Record {
	var records []Record
	for path := range b.paths {
		var e encoder
		if n := s.tree.nodes[path]; n != nil {
			n.encode(&e)
		}
		records = append(records, Record{path, e.buf})
	}
	for id := range b.sessions {
		var e encoder
		if session := s.sessions[id]; session != nil {
			session.encode(&e)
		}
		records = append(records, Record{sessionPrefix + strconv.FormatInt(id, 16), e.buf})
	}
	if len(records) == 0 {
		return nil
	}
	var e encoder
	e.int64(s.tree.zxid)
	return append(records, Record{zxidKey, e.buf})
}

// restore is the inverse of records.
func (s *Server) restore(r Record) error {
	d := &decoder{buf: r.Value}
	switch {
	case strings.HasPrefix(r.Key, "/"):
		s.tree.put(r.Key, decodeNode(d))
	case strings.HasPrefix(r.Key, sessionPrefix):
		session := decodeSession(d)
		s.sessions[session.id] = session
	case r.Key == zxidKey:
		s.tree.zxid = d.int64()
	default:
		return fmt.Errorf("record %q is of no known kind", r.Key)
	}
	if d.err != nil {
		return fmt.Errorf("record %q: %w", r.Key, d.err)
	}
	return nil
}

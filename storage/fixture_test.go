package storage

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sirupsen/logrus"
	logtest "github.com/sirupsen/logrus/hooks/test"
	"go.uber.org/goleak"

	"gregor/conf"
	"gregor/protocol"
	"gregor/protocol/record"
	"gregor/storage/vfs"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	orders   = protocol.TopicPartition{Topic: "orders"}
	ordersID = protocol.TopicID{1}
)

const ordersPath = "/data/orders-0/"

// topicConfig returns the defaults with "key=value" overrides.
func topicConfig(t testing.TB, overrides ...string) conf.Topic {
	t.Helper()
	broker, err := conf.New(map[string]string{"log.dirs": "/data", "zookeeper.connect": "embedded"})
	must(t, err)
	settings := map[string]string{}
	for _, override := range overrides {
		key, value, _ := strings.Cut(override, "=")
		settings[key] = value
	}
	config, err := broker.Topic(settings)
	must(t, err)
	return config
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// store is a Manager on a file system of the test's choice. Its chores run only when the test calls them.
type store struct {
	*Manager
	t        testing.TB
	topic    Topic
	logged   *logtest.Hook
	failures atomic.Int32
	closed   bool
}

func lockStore(t testing.TB, fsys vfs.FS, config conf.Topic, tune ...func(*Options)) (*store, error) {
	logger := logrus.New()
	logger.SetOutput(io.Discard)
	s := &store{t: t, topic: Topic{ID: ordersID, Config: config}, logged: logtest.NewLocal(logger)}
	options := Options{
		FS: fsys, Dirs: []string{"/data"}, Logger: logger, OnFailure: func(error) { s.failures.Add(1) },
		RetentionCheckInterval: time.Hour, CheckpointInterval: time.Hour, ProducerIDExpiration: 24 * time.Hour,
	}
	for _, f := range tune {
		f(&options)
	}
	var err error
	if s.Manager, err = Lock(options); err == nil {
		t.Cleanup(func() { _ = s.close() })
	}
	return s, err
}

func openStore(t testing.TB, fsys vfs.FS, config conf.Topic, tune ...func(*Options)) *store {
	t.Helper()
	s, err := lockStore(t, fsys, config, tune...)
	must(t, err)
	must(t, s.load())
	return s
}

func (s *store) load() error {
	return s.Load(s.t.Context(), func(protocol.TopicPartition) (Topic, bool) { return s.topic, true })
}

func (s *store) close() error {
	if s.closed {
		return nil
	}
	s.closed = true
	return s.Close()
}

func (s *store) log(tp protocol.TopicPartition) *Log {
	s.t.Helper()
	l, err := s.Open(tp, s.topic)
	must(s.t, err)
	l.Trust()
	return l
}

func (s *store) hasLogged(text string) bool {
	for _, entry := range s.logged.AllEntries() {
		if strings.Contains(entry.Message, text) {
			return true
		}
	}
	return false
}

// batchAt returns a batch whose values name the offsets that they are expected to get.
func batchAt(offset int64, timestamps ...int64) []byte {
	return producerBatchAt(record.Header{ProducerID: -1, ProducerEpoch: -1, BaseSequence: -1}, offset, timestamps...)
}

func producerBatchAt(h record.Header, offset int64, timestamps ...int64) []byte {
	records := make([]record.Record, len(timestamps))
	for i, timestamp := range timestamps {
		records[i] = record.Record{Timestamp: timestamp, Value: valueAt(offset + int64(i))}
	}
	return record.Build(h, records...)
}

func valueAt(offset int64) []byte { return fmt.Appendf(nil, "the record at offset %019d", offset) }

func appendBatch(l *Log, batch []byte) *Append {
	a := &Append{Batches: batch}
	l.AppendAsLeader(0, []*Append{a})
	return a
}

// fill appends and commits n batches of one record.
func fill(t testing.TB, l *Log, n int, timestamp int64) {
	t.Helper()
	for range n {
		a := appendBatch(l, batchAt(l.Offsets().End, timestamp))
		must(t, a.Err)
		l.AdvanceHighWatermark(a.EndOffset)
	}
}

// entriesOf splits a range, which must hold only whole and intact entries.
func entriesOf(t testing.TB, r protocol.FileRange) (entries [][]byte) {
	t.Helper()
	b := make([]byte, r.Length)
	if r.Length > 0 {
		_, err := r.File.ReadAt(b, r.Position)
		must(t, err)
	}
	for len(b) > 0 {
		h, err := record.ParseHeader(b)
		must(t, err)
		if h.Size > len(b) {
			t.Fatalf("the range ends %d bytes into an entry of %d", len(b), h.Size)
		}
		must(t, record.Verify(b[:h.Size]))
		entries, b = append(entries, b[:h.Size]), b[h.Size:]
	}
	return entries
}

// checkValues commits the log and checks that it holds every value from its start to its end.
func checkValues(t testing.TB, l *Log) Offsets {
	t.Helper()
	l.AdvanceHighWatermark(l.Offsets().End)
	offsets := l.Offsets()
	for next := offsets.Start; next < offsets.End; {
		result, err := l.Read(Read{Offset: next, MaxBytes: 1000, AtLeastOne: true})
		must(t, err)
		if result.Records.Length == 0 {
			t.Fatalf("nothing at offset %d of %+v", next, offsets)
		}
		for _, entry := range entriesOf(t, result.Records) {
			for r, err := range record.Records(entry) {
				must(t, err)
				if r.Offset != next || string(r.Value) != string(valueAt(r.Offset)) {
					t.Fatalf("offset %d holds %q, and %d was next", r.Offset, r.Value, next)
				}
				next = r.Offset + 1
			}
		}
	}
	return offsets
}

func namesIn(t testing.TB, fsys vfs.FS, dir, suffix string) (names []string) {
	t.Helper()
	infos, err := fsys.ReadDir(dir)
	must(t, err)
	for _, info := range infos {
		if strings.HasSuffix(info.Name, suffix) {
			names = append(names, info.Name)
		}
	}
	return names
}

// edit changes a file as something outside the broker would.
func edit(t testing.TB, fsys vfs.FS, path string, change func([]byte) []byte) {
	t.Helper()
	data, err := vfs.ReadFile(fsys, path)
	must(t, err)
	must(t, vfs.Replace(fsys, path, strings.NewReader(string(change(data)))))
}

func wantCode(t testing.TB, err error, want protocol.Code) {
	t.Helper()
	if got := protocol.CodeOf(err); got != want {
		t.Fatalf("got %v (%v), want %v", got, err, want)
	}
}

func isLoss(err error) bool {
	_, ok := errors.AsType[*LossError](err)
	return ok
}

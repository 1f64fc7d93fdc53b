package storage

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"reflect"
	"slices"
	"strings"
	"testing"

	"gregor/protocol"
	"gregor/protocol/record"
	"gregor/storage/vfs"
)

type referenceHeader struct{ Key, Value *string }

type referenceRecord struct {
	Offset, Timestamp int64
	Key, Value        *string
	Headers           []referenceHeader
}

func readArchive(t *testing.T, name string) map[string][]byte {
	f, err := os.Open("testdata/kafka-0.11.0.2/" + name)
	must(t, err)
	defer f.Close()
	unzipped, err := gzip.NewReader(f)
	must(t, err)
	files := map[string][]byte{}
	for archive := tar.NewReader(unzipped); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		must(t, err)
		if header.Typeflag == tar.TypeReg {
			files[header.Name], err = io.ReadAll(archive)
			must(t, err)
		}
	}
}

func nullable(b []byte) *string {
	if b == nil {
		return nil
	}
	return new(string(b))
}

// consume reads a log as a consumer does, in small fetches, dropping markers and the aborted records that it is told of.
func consume(t *testing.T, l *Log, isolation Isolation) (records []referenceRecord) {
	for next := l.Offsets().Start; next < l.Offsets().Limit(isolation); {
		result, err := l.Read(Read{Offset: next, MaxBytes: 700, AtLeastOne: true, Isolation: isolation})
		must(t, err)
		entries, aborted := entriesOf(t, result.Records), result.Aborted
		if len(entries) == 0 {
			t.Fatalf("nothing at offset %d", next)
		}
		for _, entry := range entries {
			h, _ := record.ParseHeader(entry)
			inAborted := func(a protocol.AbortedTransaction) bool {
				return a.ProducerID == h.ProducerID && a.FirstOffset <= h.LastOffset
			}
			for r, err := range record.Records(entry) {
				must(t, err)
				if r.Offset < next || h.Control || slices.ContainsFunc(aborted, inAborted) {
					continue
				}
				got := referenceRecord{r.Offset, r.Timestamp, nullable(r.Key), nullable(r.Value), []referenceHeader{}}
				for _, header := range r.Headers {
					got.Headers = append(got.Headers, referenceHeader{nullable(header.Key), nullable(header.Value)})
				}
				records = append(records, got)
			}
			if h.Control {
				aborted = slices.DeleteFunc(aborted, inAborted)
			}
			next = h.LastOffset + 1
		}
	}
	return records
}

func TestOpensWhatKafkaWrote(t *testing.T) {
	data, expected := readArchive(t, "datadirs.tar.gz"), readArchive(t, "expected.tar.gz")
	var watermarks []struct {
		protocol.TopicPartition
		Earliest, Latest int64
	}
	must(t, json.Unmarshal(expected["expected/watermarks.json"], &watermarks))

	for state, missing := range map[string][]string{
		"after a clean stop": nil,
		"after a crash":      {cleanShutdownFile},
		"from the logs alone": {
			cleanShutdownFile, "recovery-point-offset-checkpoint", indexSuffix, timeIndexSuffix, txnIndexSuffix, snapshotSuffix, leaderEpochFile,
		},
	} {
		t.Run(state, func(t *testing.T) {
			fsys := vfs.NewMem()
			for name, contents := range data {
				if !slices.ContainsFunc(missing, func(suffix string) bool { return strings.HasSuffix(name, suffix) }) {
					must(t, vfs.MkdirAll(fsys, path.Dir("/"+name)))
					must(t, vfs.WriteFile(fsys, "/"+name, contents))
				}
			}
			unread := maps.Clone(expected)
			delete(unread, "expected/watermarks.json")
			for broker := range 3 {
				s := openStore(t, fsys, topicConfig(t, "index.interval.bytes=256", "cleanup.policy=compact"), func(o *Options) { o.Dirs = []string{fmt.Sprint("/broker-", broker)} })
				if id := s.Identities()[0].BrokerID; id != int32(broker) {
					t.Errorf("broker %d has id %d", broker, id)
				}
				for _, tp := range s.Partitions() {
					l := s.log(tp)
					l.AdvanceHighWatermark(l.Offsets().End)
					for _, w := range watermarks {
						if got := l.Offsets(); w.TopicPartition == tp && (got.Start != w.Earliest || got.LastStable != w.Latest) {
							t.Errorf("%v has %+v, want %+v", tp, got, w)
						}
					}
					for suffix, isolation := range map[string]Isolation{"": ReadCommitted, ".read_uncommitted": ReadUncommitted, ".read_committed": ReadCommitted} {
						name := fmt.Sprintf("expected/%v%s.jsonl", tp, suffix)
						if lines, ok := expected[name]; ok {
							checkReference(t, l, isolation, lines)
							delete(unread, name)
						}
					}
				}
				if missing == nil && s.hasLogged("Rebuilding") {
					t.Errorf("Kafka's indexes were not trusted: %v", s.logged.AllEntries()[0])
				}
				must(t, s.close())
			}
			if len(unread) > 0 {
				t.Errorf("no log was compared with %v", slices.Collect(maps.Keys(unread)))
			}
			for name, contents := range data {
				if ext := path.Ext(name); ext == logSuffix || ext == txnIndexSuffix && len(contents) > 0 {
					if now, err := vfs.ReadFile(fsys, "/"+name); err != nil || !bytes.Equal(now, contents) {
						t.Errorf("%s is not as Kafka wrote it (%v)", name, err)
					}
				}
			}
		})
	}
}

func checkReference(t *testing.T, l *Log, isolation Isolation, lines []byte) {
	var want []referenceRecord
	for line := range bytes.Lines(lines) {
		var r referenceRecord
		must(t, json.Unmarshal(line, &r))
		want = append(want, r)
	}
	if got := consume(t, l, isolation); !reflect.DeepEqual(got, want) {
		t.Errorf("%v gave %d records that are not the %d expected", l.partition, len(got), len(want))
	}
	if len(l.aborted) > 0 {
		return // a lookup by time also finds markers, which no consumer saw
	}
	for _, r := range want {
		if r.Timestamp < 0 {
			continue
		}
		first := want[slices.IndexFunc(want, func(other referenceRecord) bool { return other.Timestamp >= r.Timestamp })]
		found, ok, err := l.FindTime(r.Timestamp, isolation)
		if err != nil || !ok || found.Offset != first.Offset || found.Timestamp != first.Timestamp {
			t.Fatalf("%v at time %d: got %+v, %v, %v; want offset %d", l.partition, r.Timestamp, found, ok, err, first.Offset)
		}
	}
}

func TestOpensALogThatKafkaCompactedPastItsSavedRecoveryPoint(t *testing.T) {
	data, expected := readArchive(t, "datadirs.tar.gz"), readArchive(t, "expected.tar.gz")
	profiles := protocol.TopicPartition{Topic: "profiles"}
	for recoveryPoint := 0; recoveryPoint < 200; recoveryPoint += 7 {
		fsys := vfs.NewMem()
		must(t, vfs.MkdirAll(fsys, "/data/profiles-0"))
		for name, contents := range data {
			if path.Base(path.Dir(name)) == profiles.String() {
				must(t, vfs.WriteFile(fsys, "/data/profiles-0/"+path.Base(name), contents))
			}
		}
		must(t, vfs.WriteFile(fsys, "/data/recovery-point-offset-checkpoint", fmt.Appendf(nil, "0\n1\nprofiles 0 %d\n", recoveryPoint)))
		l := openStore(t, fsys, topicConfig(t, "cleanup.policy=compact")).log(profiles)
		l.AdvanceHighWatermark(l.Offsets().End)
		checkReference(t, l, ReadCommitted, expected["expected/profiles-0.jsonl"])
	}
}

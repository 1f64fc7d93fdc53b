package dumplog_test

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"

	"gregor/broker/brokertest"
	"gregor/protocol/record"
	"gregor/tools/cli/clitest"
	"gregor/tools/dumplog"
	"gregor/tools/producer"
)

var be = binary.BigEndian

func dump(t testing.TB, args ...string) clitest.Result {
	t.Helper()
	return clitest.Run(t, dumplog.Command(), "", args...)
}

// write makes a file of the segment that starts at offset 10.
func write(t testing.TB, dir, suffix string, parts ...[]byte) string {
	t.Helper()
	path := filepath.Join(dir, "00000000000000000010"+suffix)
	if err := os.WriteFile(path, slices.Concat(parts...), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

// fields lays out numbers of the types given.
func fields(numbers ...any) (b []byte) {
	for _, n := range numbers {
		b, _ = binary.Append(b, be, n)
	}
	return b
}

func wantLines(t *testing.T, got string, want ...string) {
	t.Helper()
	if joined := strings.Join(want, "\n") + "\n"; got != joined {
		t.Errorf("got\n%swant\n%s", got, joined)
	}
}

// batches are offsets 10 and 11, 12 in a transaction, and its marker at 13.
func batches() (plain, transactional, marker []byte) {
	plain = record.Build(record.Header{BaseOffset: 10, LeaderEpoch: 2, ProducerID: -1, ProducerEpoch: -1, BaseSequence: -1},
		record.Record{Timestamp: 1000, Key: []byte("k"), Value: []byte("naïve"), Headers: []record.RecordHeader{{Key: []byte("a"), Value: []byte("1")}, {Key: []byte("é")}}},
		record.Record{Timestamp: 1001, Key: []byte("gone")})
	transactional = record.Build(record.Header{BaseOffset: 12, LeaderEpoch: 3, Codec: record.LZ4, Transactional: true, ProducerID: 7, ProducerEpoch: 1, BaseSequence: 5},
		record.Record{Timestamp: 2000, Value: []byte{0xff}})
	marker = record.BuildMarker(7, 1, record.Marker{CoordinatorEpoch: 4}, 3000)
	record.Stamp(marker, 13, 3)
	return plain, transactional, marker
}

func TestBatchesAndRecords(t *testing.T) {
	plain, transactional, marker := batches()
	path := write(t, t.TempDir(), ".log", plain, transactional, marker)
	second, third := len(plain), len(plain)+len(transactional)
	head := "Dumping " + path + "\nStarting offset: 10"

	shallow := []string{
		fmt.Sprintf("baseOffset: 10 lastOffset: 11 baseSequence: -1 lastSequence: -1 producerId: -1 producerEpoch: -1 partitionLeaderEpoch: 2 isTransactional: false position: 0 CreateTime: 1001 isvalid: true size: %d magic: 2 compresscodec: NONE crc: %d", len(plain), be.Uint32(plain[17:])),
		fmt.Sprintf("baseOffset: 12 lastOffset: 12 baseSequence: 5 lastSequence: 5 producerId: 7 producerEpoch: 1 partitionLeaderEpoch: 3 isTransactional: true position: %d CreateTime: 2000 isvalid: true size: %d magic: 2 compresscodec: LZ4 crc: %d", second, len(transactional), be.Uint32(transactional[17:])),
	}
	wantLines(t, dump(t, "--files", path, "--max-bytes", fmt.Sprint(third+20)).OK(t), head, shallow[0], shallow[1])
	wantLines(t, dump(t, "--files", path, "--max-bytes", fmt.Sprint(second), "--print-data-log", "--skip-record-metadata").OK(t),
		head, shallow[0], "| key: k payload: naïve", "|")

	deep := []string{
		"offset: 10 position: 0 CreateTime: 1000 isvalid: true keysize: 1 valuesize: 6 magic: 2 compresscodec: NONE producerId: -1 producerEpoch: -1 sequence: -1 isTransactional: false headerKeys: [a,é]",
		"offset: 11 position: 0 CreateTime: 1001 isvalid: true keysize: 4 valuesize: -1 magic: 2 compresscodec: NONE producerId: -1 producerEpoch: -1 sequence: -1 isTransactional: false headerKeys: []",
		fmt.Sprintf("offset: 12 position: %d CreateTime: 2000 isvalid: true keysize: -1 valuesize: 1 magic: 2 compresscodec: LZ4 producerId: 7 producerEpoch: 1 sequence: 5 isTransactional: true headerKeys: []", second),
		fmt.Sprintf("offset: 13 position: %d CreateTime: 3000 isvalid: true keysize: 4 valuesize: 6 magic: 2 compresscodec: NONE producerId: 7 producerEpoch: 1 sequence: -1 isTransactional: true headerKeys: [] endTxnMarker: ABORT coordinatorEpoch: 4", third),
	}
	wantLines(t, dump(t, "--deep-iteration", "--files", path).OK(t), head, deep[0], deep[1], deep[2], deep[3])
	wantLines(t, dump(t, "--print-data-log", "--files", path).OK(t), head, deep[0]+" key: k payload: naïve", deep[1], deep[2]+" payload: \xff", deep[3])

	lines := slices.Collect(strings.Lines(dump(t, "--json", "--print-data-log", "--files", path).OK(t)))
	for i, want := range []string{`"headers":[{"key":"a","value":"1"},{"key":"é"}],"key":"k","payload":"naïve"}`, `"key":"gone"}`, `"payload":{"base64":"/w=="}`, `"endTxnMarker":"ABORT"`} {
		if len(lines) != 4 || !json.Valid([]byte(lines[i])) || !strings.Contains(lines[i], want) {
			t.Fatalf("line %d of %q lacks %s", i, lines, want)
		}
	}
}

func message(offset int64, magic, attributes int8, timestamp int64, value []byte) []byte {
	body := fields(magic, attributes)
	if magic == 1 {
		body = append(body, fields(timestamp)...)
	}
	body = append(body, fields(int32(-1), int32(len(value)), value)...)
	return fields(offset, int32(4+len(body)), crc32.ChecksumIEEE(body), body)
}

func gzipped(messages ...[]byte) []byte {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, _ = w.Write(slices.Concat(messages...))
	w.Close()
	return b.Bytes()
}

func TestOldFormatsShowEachMessagesOwnChecksum(t *testing.T) {
	const gzipCodec, logAppendTime = 1, 8
	a, b, c, d := message(10, 0, 0, 0, []byte("a")), message(11, 0, 0, 0, []byte("b")), message(0, 1, 0, 5, []byte("c")), message(1, 1, 0, 6, []byte("d"))
	v0, v1 := message(11, 0, gzipCodec, 0, gzipped(b)), message(13, 1, gzipCodec|logAppendTime, 900, gzipped(c, d))
	path := write(t, t.TempDir(), ".log", a, v0, v1)
	crc := func(message []byte) uint32 { return be.Uint32(message[12:]) }
	head, third := "Dumping "+path+"\nStarting offset: 10", len(a)+len(v0)

	wantLines(t, dump(t, "--files", path).OK(t), head,
		fmt.Sprintf("offset: 10 position: 0 NoTimestampType: -1 isvalid: true size: 27 magic: 0 compresscodec: NONE crc: %d", crc(a)),
		fmt.Sprintf("offset: 11 position: 27 NoTimestampType: -1 isvalid: true size: %d magic: 0 compresscodec: GZIP crc: %d", len(v0), crc(v0)),
		fmt.Sprintf("offset: 13 position: %d LogAppendTime: 900 isvalid: true size: %d magic: 1 compresscodec: GZIP crc: %d", third, len(v1), crc(v1)))
	wantLines(t, dump(t, "--deep-iteration", "--files", path).OK(t), head,
		fmt.Sprintf("offset: 10 position: 0 NoTimestampType: -1 isvalid: true keysize: -1 valuesize: 1 magic: 0 compresscodec: NONE crc: %d", crc(a)),
		fmt.Sprintf("offset: 11 position: 27 NoTimestampType: -1 isvalid: true keysize: -1 valuesize: 1 magic: 0 compresscodec: GZIP crc: %d", crc(b)),
		fmt.Sprintf("offset: 12 position: %d LogAppendTime: 900 isvalid: true keysize: -1 valuesize: 1 magic: 1 compresscodec: GZIP crc: %d", third, crc(c)),
		fmt.Sprintf("offset: 13 position: %d LogAppendTime: 900 isvalid: true keysize: -1 valuesize: 1 magic: 1 compresscodec: GZIP crc: %d", third, crc(d)))
}

func TestDamageInALogIsReportedWithItsPosition(t *testing.T) {
	plain, transactional, marker := batches()
	at := fmt.Sprintf("damaged at byte %d:", len(plain))
	flipped, misplaced := slices.Clone(transactional), slices.Clone(transactional)
	flipped[len(flipped)-1] ^= 1
	record.Stamp(misplaced, 11, 3)
	for name, c := range map[string]struct {
		rest           []byte
		cause, printed string
	}{
		"flipped bit":  {slices.Concat(flipped, marker), "checksum", "isvalid: false"},
		"read on":      {slices.Concat(flipped, marker), "checksum", "baseOffset: 13"},
		"offset falls": {misplaced, "offset 11 comes after 11", "baseOffset: 11"},
		"torn tail":    {transactional[:70], "truncated", "Found 70 invalid bytes at the end of 00000000000000000010.log\n"},
		"zeros":        {make([]byte, 100), "length 0", "Found 100 invalid bytes"},
	} {
		t.Run(name, func(t *testing.T) {
			sound := write(t, t.TempDir(), ".log.deleted", plain)
			result := dump(t, "--files", write(t, t.TempDir(), ".log", plain, c.rest)+","+sound)
			result.Fails(t, at, c.cause)
			if !strings.Contains(result.Out, c.printed) || !strings.Contains(result.Out, "Dumping "+sound) {
				t.Errorf("the output %q lacks %q or the next file", result.Out, c.printed)
			}
		})
	}
}

func TestAnyChangeToWhatAChecksumCoversFailsWithoutAPanic(t *testing.T) {
	plain, transactional, marker := batches()
	old := message(14, 1, 1, 5, gzipped(message(0, 1, 0, 5, []byte("c"))))
	dir := t.TempDir()
	rapid.Check(t, func(r *rapid.T) {
		entries := [][]byte{slices.Clone(plain), slices.Clone(transactional), slices.Clone(marker), slices.Clone(old)}
		entry := rapid.SampledFrom(entries).Draw(r, "entry")
		entry[rapid.IntRange(16, len(entry)-1).Draw(r, "at")] ^= rapid.ByteMin(1).Draw(r, "bits")
		if result := dump(t, "--print-data-log", "--files", write(t, dir, ".log", entries...)); result.Code == 0 || !strings.Contains(result.Err, "damaged at byte") {
			r.Fatalf("got %+v", result)
		}
	})
}

func TestIndexes(t *testing.T) {
	plain, transactional, marker := batches()
	dir, second := t.TempDir(), int32(len(plain))
	write(t, dir, ".log", plain, transactional, marker)

	padding := make([]byte, 48)
	index := write(t, dir, ".index", fields(int32(2), second), padding)
	times := write(t, dir, ".timeindex", fields(int64(1001), int32(1), int64(3000), int32(3)), padding)
	wantLines(t, dump(t, "--files", index, times).OK(t),
		"Dumping "+index, fmt.Sprint("offset: 12 position: ", second), "Dumping "+times, "timestamp: 1001 offset: 11", "timestamp: 3000 offset: 13")
	wantLines(t, dump(t, "--index-sanity-check", "--files", index).OK(t), "Dumping "+index, index+" passed sanity check.")
	wantLines(t, dump(t, "--verify-index-only", "--files", index).OK(t), "Dumping "+index)
	wantLines(t, dump(t, "--json", "--files", index).OK(t), fmt.Sprintf(`{"file":%q,"entry":{"offset":12,"position":%d}}`, index, second))

	for _, c := range []struct {
		flag, suffix string
		content      []byte
		want         string
	}{
		{"--verify-index-only", ".index", fields(int32(2), second+1), "no batch starts"},
		{"--verify-index-only", ".index", fields(int32(1), second), "lies before it"},
		{"--verify-index-only", ".index", fields(int32(9), second), "past the end"},
		{"--verify-index-only", ".timeindex", fields(int64(1500), int32(2)), "has 2000"},
		{"--index-sanity-check", ".index", fields(int32(2), second, int32(1), second), "byte 8: entry 1 is out of order"},
		{"--index-sanity-check", ".timeindex", fields(int64(1001), int32(1), int16(1)), "byte 12: the last entry has 2 of 12 bytes"},
	} {
		dump(t, c.flag, "--files", write(t, dir, c.suffix, c.content)).Fails(t, c.want)
	}

	alone := write(t, t.TempDir(), ".index", fields(int32(2), second))
	if result := dump(t, "--files", alone); !strings.Contains(result.OK(t), "offset: 12") || !strings.Contains(result.Err, "not checked") {
		t.Errorf("an index without its log gave %+v", result)
	}
	dump(t, "--verify-index-only", "--files", alone).Fails(t, ".log", "no such file")
}

func TestTransactionIndexAndSnapshot(t *testing.T) {
	dir := t.TempDir()
	aborted := fields(int16(0), int64(7), int64(12), int64(13), int64(14))
	path := write(t, dir, ".txnindex", aborted)
	wantLines(t, dump(t, "--files", path).OK(t), "Dumping "+path, "version: 0 producerId: 7 firstOffset: 12 lastOffset: 13 lastStableOffset: 14")
	dump(t, "--files", write(t, dir, ".txnindex", aborted, aborted[:9])).Fails(t, "byte 34", "cut short")

	body := fields(int32(2),
		int64(7), int16(1), int32(5), int64(8), int32(2), int64(2000), int32(4), int64(-1),
		int64(8), int16(0), int32(0), int64(9), int32(0), int64(2001), int32(-1), int64(9))
	header := fields(int16(1), crc32.Checksum(body, crc32.MakeTable(crc32.Castagnoli)))
	path = write(t, dir, ".snapshot", header, body)
	wantLines(t, dump(t, "--files", path).OK(t), "Dumping "+path,
		"producerId: 7 producerEpoch: 1 lastSequence: 5 lastOffset: 8 offsetDelta: 2 lastTimestamp: 2000 coordinatorEpoch: 4 currentTxnFirstOffset: None",
		"producerId: 8 producerEpoch: 0 lastSequence: 0 lastOffset: 9 offsetDelta: 0 lastTimestamp: 2001 coordinatorEpoch: -1 currentTxnFirstOffset: Some(9)")
	dump(t, "--files", write(t, dir, ".snapshot", header, body[1:])).Fails(t, "byte 6", "checksum")
}

func TestDecoders(t *testing.T) {
	offsetKey, offset := kmsg.OffsetCommitKey{Version: 1, Group: "g", Topic: "t", Partition: 2}, kmsg.OffsetCommitValue{Version: 1, Offset: 76, Metadata: "m"}
	txnKey, txn := kmsg.TxnMetadataKey{TransactionalID: "pay"}, kmsg.TxnMetadataValue{ProducerID: 7, TimeoutMillis: 60, LastUpdateTimestamp: 9}
	logOf := func(key, value []byte) string {
		return write(t, t.TempDir(), ".log", record.Build(record.Header{BaseOffset: 10}, record.Record{Key: key, Value: value}))
	}
	for _, c := range []struct{ flags, path, want string }{
		{"--deep-iteration --offsets-decoder", logOf(offsetKey.AppendTo(nil), offset.AppendTo(nil)), "key: offset::g:t:2 payload: 76:m"},
		{"--transaction-log-decoder", logOf(txnKey.AppendTo(nil), txn.AppendTo(nil)),
			"key: transactionalId=pay payload: producerId:7,producerEpoch:0,state=Empty,partitions=Set(),txnLastUpdateTimestamp=9,txnTimeoutMs=60"},
		{"--key-decoder-class kafka.serializer.IntegerDecoder --value-decoder-class org.apache.kafka.tools.api.LongDecoder",
			logOf(fields(int32(-3)), fields(int64(1)<<40)), "key: -3 payload: 1099511627776"},
	} {
		if got := dump(t, append(strings.Fields(c.flags), "--files", c.path)...).OK(t); !strings.HasSuffix(got, "[] "+c.want+"\n") {
			t.Errorf("%s printed %q", c.flags, got)
		}
	}
	dump(t, "--offsets-decoder", "--files", logOf([]byte("k"), []byte("v"))).Fails(t, "cannot decode offset 10", "byte 0")
}

func TestRefusals(t *testing.T) {
	dir := t.TempDir()
	dump(t).Fails(t, "--files")
	dump(t, "--files", filepath.Join(dir, "00000000000000000000.log")).Fails(t, "no such file")
	dump(t, "--files", dir).Fails(t, "not a file of a log")
	dump(t, "--files", write(t, dir, ".logs")).Fails(t, "not a file of a log")
	dump(t, "--files", "x", "--value-decoder-class", "com.example.Avro").Fails(t, "Java classes")
	dump(t, "--files", "x", "--offsets-decoder", "--transaction-log-decoder").Fails(t, "cannot be used with")
	dump(t, "--files", "x", "--cluster-metadata-decoder").Fails(t, "KRaft")
}

func TestEveryFileThatABrokerWritesPasses(t *testing.T) {
	cluster := brokertest.Start(t, brokertest.Options{Settings: map[string]string{"log.segment.bytes": "2048", "log.index.interval.bytes": "100"}})
	input := strings.Repeat(strings.Repeat("x", 600)+"\n", 20)
	clitest.Run(t, producer.Command(), input, "--bootstrap-server", cluster.Addrs()[0], "--topic", "t", "--producer-property", "max.request.size=1024").OK(t)
	cluster.Stop(0)

	files, _ := filepath.Glob(filepath.Join(cluster.LogDirs(0)[0], "t-0", "0*"))
	out := dump(t, append([]string{"--deep-iteration", "--files"}, files...)...).OK(t)
	if n := strings.Count(out, "valuesize: 600"); n != 20 {
		t.Errorf("%d records were printed", n)
	}
	for _, want := range []string{"\noffset: 1 position: 670\n", "\ntimestamp: ", "lastSequence: 19 lastOffset: 19"} {
		if !strings.Contains(out, want) {
			t.Errorf("%q is not in %s", want, out)
		}
	}
}

package protocol

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/conf"
)

var limits = &conf.NetworkLimits{MaxRequestBytes: 100 << 20, MaxListRequestBytes: 8 << 20, MaxSimpleRequestBytes: 64 << 10}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func parse(t *testing.T, message kmsg.Request) Request {
	t.Helper()
	frame := kmsg.NewRequestFormatter(kmsg.FormatterClientID("test")).AppendRequest(nil, message, 7)
	if length, _, err := ParsePrefix(frame, limits); err != nil || length != len(frame) {
		t.Fatalf("a frame of %d bytes gave %d, %v", len(frame), length, err)
	}
	request, err := ParseRequest(frame)
	must(t, err)
	return request
}

func TestEveryServedVersionParses(t *testing.T) {
	for api := range APIs() {
		for version := api.MinVersion; version <= api.MaxVersion; version++ {
			message := api.Key.Request()
			message.SetVersion(version)
			if request := parse(t, message); request.CorrelationID != 7 || !bytes.Equal(request.Body, message.AppendTo(nil)) {
				t.Errorf("%v parsed as %+v", request, request)
			}
		}
	}
}

func TestFramesThatCannotBeServedAreRefusedByTheirPrefix(t *testing.T) {
	prefix := func(size int32, key int16) []byte {
		return append(kbin.AppendInt16(kbin.AppendInt32(nil, size), key), 0, 0)
	}
	for name, b := range map[string][]byte{
		"HTTP": []byte("GET / HT"), "TLS": {0x16, 3, 1, 2, 0, 1, 0, 1}, "negative": prefix(-1, 0), "no header": prefix(7, 0),
		"only a bad size": {0xff, 0xff, 0xff, 0xff}, "only a size of zero": {0, 0, 0, 0},
		"unknown API": prefix(10, 999), "negative API": prefix(10, -1), "large for its API": prefix(1<<20, kmsg.ApiVersions.Int16()),
	} {
		if _, _, err := ParsePrefix(b, limits); err == nil {
			t.Errorf("%s was accepted", name)
		}
	}
}

func TestProduceDecodesAsKmsgEncodes(t *testing.T) {
	var got ProduceRequest
	for version := range LookupAPI(kmsg.Produce).MaxVersion + 1 {
		message := &kmsg.ProduceRequest{Version: version, TransactionID: new("t"), Acks: -1, TimeoutMillis: 5, Topics: []kmsg.ProduceRequestTopic{
			{Topic: "a", Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: 3, Records: []byte("xyz")}, {Partition: 1}}},
			{Topic: "empty"},
			{Topic: "bb", Partitions: []kmsg.ProduceRequestTopicPartition{{Records: []byte("w")}}},
		}}
		message.Topics[0].UnknownTags.Set(9, []byte("skipped"))
		request := parse(t, message)
		want := []ProducePartition{
			{TopicPartition{Topic: "a", Partition: 3}, []byte("xyz")}, {TopicPartition{Topic: "a", Partition: 1}, nil}, {TopicPartition{Topic: "bb"}, []byte("w")},
		}
		must(t, got.Decode(request))
		if got.Acks != -1 || got.TimeoutMillis != 5 || !slices.EqualFunc(got.Partitions, want, func(a, b ProducePartition) bool {
			return a.TopicPartition == b.TopicPartition && bytes.Equal(a.Records, b.Records)
		}) {
			t.Errorf("v%d: got %+v", version, got)
		}
		for whole := request.Body; len(request.Body) > 0; {
			if request.Body = request.Body[:len(request.Body)-1]; got.Decode(request) == nil {
				t.Fatalf("v%d: %d of %d bytes were accepted", version, len(request.Body), len(whole))
			}
		}
	}
}

type diskFile struct{ *os.File }

func (f diskFile) Control(use func(uintptr)) error {
	use(f.Fd())
	return nil
}

type memoryFile struct{ *bytes.Reader }

func (memoryFile) Control(func(uintptr)) error { return errors.ErrUnsupported }

func socketPair(t *testing.T) (client, server net.Conn) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	client, err = net.Dial("tcp", listener.Addr().String())
	must(t, err)
	server, err = listener.Accept()
	must(t, err)
	t.Cleanup(func() { _, _ = client.Close(), server.Close() })
	return client, server
}

// The ranges run from copied to larger than a socket holds, so every way of sending one is taken.
func TestFetchResponseIsByteForByteKmsgs(t *testing.T) {
	contents := make([]byte, 8<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(contents)
	path := filepath.Join(t.TempDir(), "log")
	must(t, os.WriteFile(path, contents, 0o600))
	opened, err := os.Open(path)
	must(t, err)
	defer opened.Close()
	disk, memory := diskFile{opened}, memoryFile{bytes.NewReader(contents)}

	for version := range LookupAPI(kmsg.Fetch).MaxVersion + 2 {
		if version > LookupAPI(kmsg.Fetch).MaxVersion {
			version = FollowerFetchVersion
		}
		response, want := FetchResponse{Version: version, SessionID: 3}, kmsg.NewPtrFetchResponse()
		want.Version, want.SessionID = version, 3
		for i, r := range []FileRange{{}, {disk, 1, 10}, {disk, 2, 50_000}, {memory, 3, 300_000}, {disk, 4, 7 << 20}, {disk, 5, 100}} {
			p := FetchPartition{TopicPartition: TopicPartition{Topic: string(rune('a' + i/2)), Partition: int32(i)}, Code: Code(i), HighWatermark: 9, LastStableOffset: 8, LogStartOffset: 7, Stored: r}
			expected := kmsg.NewFetchResponseTopicPartition()
			expected.Partition, expected.ErrorCode, expected.HighWatermark, expected.LastStableOffset, expected.LogStartOffset = int32(i), int16(i), 9, 8, 7
			expected.RecordBatches = contents[r.Position:][:r.Length]
			if i == 0 {
				p.Converted, expected.RecordBatches = []byte("old"), []byte("old")
				p.Aborted, expected.AbortedTransactions = []AbortedTransaction{{5, 6}}, []kmsg.FetchResponseTopicPartitionAbortedTransaction{{ProducerID: 5, FirstOffset: 6}}
			}
			p.TopicID, p.SyncTo = TopicID{byte(i / 2)}, int64(i)
			expected.UnknownTags.Set(syncOffsetTag, kbin.AppendInt64(nil, int64(i)))
			if i < 2 {
				p.Cleaning = Cleaning{11, 12}
				expected.UnknownTags.Set(cleanedTag, kbin.AppendInt64(kbin.AppendInt64(nil, 11), 12))
			}
			if i == 1 {
				p.Diverging, expected.DivergingEpoch.Epoch, expected.DivergingEpoch.EndOffset = &EpochEnd{4, 2}, 4, 2
			}
			if i%2 == 0 {
				want.Topics = append(want.Topics, kmsg.FetchResponseTopic{Topic: p.Topic, TopicID: p.TopicID})
			}
			response.Partitions, want.Topics[i/2].Partitions = append(response.Partitions, p), append(want.Topics[i/2].Partitions, expected)
		}
		client, server := socketPair(t)
		if version%4 == 3 {
			client, server = net.Pipe()
		}
		go func() {
			w := NewWriter(server)
			w.WriteFetch(1, &response)
			w.WriteFetch(2, &response)
			if err := errors.Join(w.Flush(), server.Close()); err != nil {
				t.Error(err)
			}
		}()
		if got, _ := io.ReadAll(client); !bytes.Equal(got, AppendResponse(AppendResponse(nil, 1, want), 2, want)) {
			t.Errorf("v%d differs", version)
		}
	}
}

func TestRangePastTheEndOfItsFileFailsTheFlush(t *testing.T) {
	empty, err := os.Create(filepath.Join(t.TempDir(), "log"))
	must(t, err)
	defer empty.Close()
	for _, length := range []int{1, minSendfileBytes} {
		_, server := socketPair(t)
		w := NewWriter(server)
		w.WriteFetch(1, &FetchResponse{Partitions: []FetchPartition{{Stored: FileRange{diskFile{empty}, 0, length}}}})
		if w.Flush() == nil {
			t.Errorf("%d missing bytes went unnoticed", length)
		}
	}
}

func TestConnMatchesAnswersAndHonoursItsContext(t *testing.T) {
	client, server := socketPair(t)
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		defer cancel() // the second request gets no answer
		for i := range 2 {
			var size uint32
			_ = binary.Read(server, binary.BigEndian, &size)
			_, _ = io.CopyN(io.Discard, server, int64(size))
			if i == 0 {
				_, _ = server.Write(AppendResponse(nil, 1, &kmsg.UpdateMetadataResponse{Version: 7, ErrorCode: 11}))
			}
		}
	}()
	conn := NewConn(client, "test")
	response, err := conn.Request(ctx, kmsg.NewPtrUpdateMetadataRequest())
	if must(t, err); response.(*kmsg.UpdateMetadataResponse).ErrorCode != 11 {
		t.Errorf("got %+v", response)
	}
	if _, err := conn.Request(ctx, kmsg.NewPtrUpdateMetadataRequest()); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

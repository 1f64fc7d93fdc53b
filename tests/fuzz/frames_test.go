package fuzz

import (
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"reflect"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/protocol"
)

// FuzzFrames holds what we wrote of the wire format to kmsg, for requests and for the answers that brokers read.
func FuzzFrames(f *testing.F) {
	for request := range seeds() {
		f.Add(false, unsized(request))
		if fetch, ok := request.(*kmsg.FetchRequest); ok {
			response := fetch.ResponseKind()
			fill("", reflect.ValueOf(response).Elem())
			response.SetVersion(fetch.Version)
			f.Add(true, append([]byte{byte(fetch.Version)}, protocol.AppendResponse(nil, 1, response)[protocol.SizeBytes:]...))
		}
	}
	f.Fuzz(func(t *testing.T, isAnswer bool, data []byte) {
		if isAnswer && len(data) > 0 {
			checkFetchAnswer(t, int16(data[0]), sized(data[1:]))
			return
		}
		if length, _, err := protocol.ParsePrefix(data, limits); err == nil && length > int(limits.MaxRequestBytes)+protocol.SizeBytes {
			t.Fatalf("a frame of %d bytes would be read", length)
		}
		raw, weight, ok := weigh(sized(data))
		if !ok {
			return
		}
		message := raw.API.Key.Request()
		err := raw.Decode(message)
		// Requests between brokers list replicas, which count as text.
		if found := elements(reflect.ValueOf(message), raw.InterBroker()); found > weight {
			t.Fatalf("%v weighs %d, and was decoded into %d elements", raw, weight, found)
		}
		if produce, ok := message.(*kmsg.ProduceRequest); ok && err == nil {
			checkProduce(t, raw, produce)
		}
		checkExtensions(t, data)
	})
}

// checkExtensions gives each tag of ours the same bytes. What is read from them must survive being set.
func checkExtensions(t *testing.T, data []byte) {
	var tags kmsg.Tags
	for tag := range uint32(16) {
		tags.Set(7100+tag, data[min(len(data), protocol.SizeBytes+4):])
	}
	survives(t, &kmsg.LeaderAndISRRequestTopicPartition{UnknownTags: tags}, protocol.Eligible, protocol.SetEligible)
	survives(t, &kmsg.StopReplicaRequestTopic{UnknownTags: tags}, protocol.StoppedTopicID, protocol.SetStoppedTopicID)
	survives(t, &kmsg.FetchRequestTopicPartition{UnknownTags: tags}, protocol.SyncedOffset, protocol.SetSyncedOffset)
	survives(t, &kmsg.FetchRequestTopicPartition{UnknownTags: tags},
		func(p *kmsg.FetchRequestTopicPartition) int64 { return max(protocol.CleanedOffset(p), 0) }, protocol.SetCleanedOffset)
	survives(t, &kmsg.WriteTxnMarkersRequestMarker{UnknownTags: tags}, protocol.MarkerGuardOf, protocol.SetMarkerGuard)
	survives(t, &kmsg.AddPartitionsToTxnResponseTransaction{UnknownTags: tags}, protocol.CoordinatorEpoch, protocol.SetCoordinatorEpoch)
	survives(t, &kmsg.LeaderAndISRResponseTopicPartition{UnknownTags: tags}, func(p *kmsg.LeaderAndISRResponseTopicPartition) protocol.LogReport {
		report, _ := protocol.LogReportOf(p)
		return report
	}, protocol.SetLogReport)
}

func survives[Part, Value any](t *testing.T, given *Part, get func(*Part) Value, set func(*Part, Value)) {
	value, fresh := get(given), new(Part)
	if set(fresh, value); !reflect.DeepEqual(get(fresh), value) {
		t.Fatalf("%+v came back from a %T as %+v", value, fresh, get(fresh))
	}
}

func sized(frame []byte) []byte {
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(frame))), frame...)
}

// weigh takes a frame as far as a broker does before it decodes one.
func weigh(frame []byte) (raw protocol.Request, weight int, ok bool) {
	if length, _, err := protocol.ParsePrefix(frame, limits); err != nil || length != len(frame) {
		return raw, 0, false
	}
	raw, err := protocol.ParseRequest(frame)
	if err == nil {
		weight, err = raw.Weigh(maxElements)
	}
	return raw, weight, err == nil
}

func elements(v reflect.Value, withoutNumbers bool) (count int) {
	switch v = reflect.Indirect(v); {
	case v.Kind() == reflect.Struct:
		for _, value := range v.Fields() {
			count += elements(value, withoutNumbers)
		}
	case v.Kind() == reflect.Slice && v.Len() > 0 && !v.Index(0).CanUint() && (!withoutNumbers || !v.Index(0).CanInt()):
		for i := range v.Len() {
			count += 1 + elements(v.Index(i), withoutNumbers)
		}
	}
	return count
}

func checkProduce(t *testing.T, raw protocol.Request, want *kmsg.ProduceRequest) {
	var got protocol.ProduceRequest
	err := got.Decode(raw)
	var partitions []protocol.ProducePartition
	for _, topic := range want.Topics {
		for _, p := range topic.Partitions {
			partitions = append(partitions, protocol.ProducePartition{TopicPartition: protocol.TopicPartition{Topic: topic.Topic, Partition: p.Partition}, Records: p.Records})
		}
	}
	if err != nil || got.Acks != want.Acks || got.TimeoutMillis != want.TimeoutMillis || want.TransactionID != nil && string(got.TransactionalID) != *want.TransactionID ||
		!slices.EqualFunc(got.Partitions, partitions, func(a, b protocol.ProducePartition) bool {
			return a.TopicPartition == b.TopicPartition && bytes.Equal(a.Records, b.Records)
		}) {
		t.Fatalf("got %+v and %v, where kmsg reads %+v", got, err, want)
	}
}

// recording is a connection that plays what it is given and keeps what it is sent.
type recording struct {
	net.Conn
	played io.Reader
	sent   bytes.Buffer
}

func (r *recording) Read(b []byte) (int, error)  { return r.played.Read(b) }
func (r *recording) Write(b []byte) (int, error) { return r.sent.Write(b) }
func (r *recording) Close() error                { return nil }
func (r *recording) RemoteAddr() net.Addr        { return &net.UnixAddr{Name: "recording"} }

func readFetchAnswer(t *testing.T, version int16, frame []byte) (*protocol.FetchResponse, error) {
	answer, err := protocol.NewConn(&recording{played: bytes.NewReader(frame)}, "fuzz").RequestAt(t.Context(), version, kmsg.NewPtrFetchRequest())
	if err != nil {
		return nil, err
	}
	fetched := answer.(*kmsg.FetchResponse)
	response := &protocol.FetchResponse{Version: version, Code: protocol.Code(fetched.ErrorCode), SessionID: fetched.SessionID, ThrottleMillis: fetched.ThrottleMillis}
	for _, topic := range fetched.Topics {
		for _, p := range topic.Partitions {
			partition := protocol.FetchPartition{
				TopicPartition: protocol.TopicPartition{Topic: topic.Topic, Partition: p.Partition}, TopicID: topic.TopicID, Code: protocol.Code(p.ErrorCode),
				HighWatermark: p.HighWatermark, LastStableOffset: p.LastStableOffset, LogStartOffset: p.LogStartOffset,
				Converted: append([]byte{}, p.RecordBatches...), SyncTo: protocol.SyncTo(&p), Cleaning: protocol.CleaningOf(&p),
			}
			for _, aborted := range p.AbortedTransactions {
				partition.Aborted = append(partition.Aborted, protocol.AbortedTransaction{ProducerID: aborted.ProducerID, FirstOffset: aborted.FirstOffset})
			}
			if p.DivergingEpoch.Epoch >= 0 {
				partition.Diverging = &protocol.EpochEnd{Epoch: p.DivergingEpoch.Epoch, End: p.DivergingEpoch.EndOffset}
			}
			response.Partitions = append(response.Partitions, partition)
		}
	}
	return response, nil
}

// checkFetchAnswer has whatever a follower can read written by our Fetch writer, and read again.
func checkFetchAnswer(t *testing.T, version int16, frame []byte) {
	if version > protocol.LookupAPI(kmsg.Fetch).MaxVersion {
		version = protocol.FollowerFetchVersion
	}
	response, err := readFetchAnswer(t, version, frame)
	if err != nil {
		return
	}
	var conn recording
	w := protocol.NewWriter(&conn)
	w.WriteFetch(1, response)
	must(t, w.Flush())
	if again, err := readFetchAnswer(t, version, conn.sent.Bytes()); err != nil || !reflect.DeepEqual(again, response) {
		t.Fatalf("%+v came back as %+v, with %v", response, again, err)
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

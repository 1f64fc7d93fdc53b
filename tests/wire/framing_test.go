package wire

import (
	"encoding/binary"
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/tests/internal/probe"
)

// Positions in a request's frame.
const (
	keyAt      = 4
	versionAt  = 6
	clientIDAt = 12
)

func apiVersionsRequest() *kmsg.ApiVersionsRequest {
	request := kmsg.NewPtrApiVersionsRequest()
	request.ClientSoftwareName, request.ClientSoftwareVersion = "probe", "1.0"
	return request
}

// resized corrects the size of a frame that was edited.
func resized(frame []byte) []byte {
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-keyAt))
	return frame
}

func TestTooNewApiVersionsGetsAVersion0AnswerOnAConnectionThatStaysOpen(t *testing.T) {
	c := start(t, nil).Dial(t)
	for _, version := range []int16{5, 99} {
		call := c.Send(version, apiVersionsRequest())
		call.Response.SetVersion(0)
		refusal := c.Receive(call).(*kmsg.ApiVersionsResponse)
		probe.Code(t, "too new", refusal.ErrorCode, kerr.UnsupportedVersion)
		index := slices.IndexFunc(refusal.ApiKeys, func(api kmsg.ApiVersionsResponseApiKey) bool { return api.ApiKey == kmsg.ApiVersions.Int16() })
		if index < 0 {
			t.Fatalf("the refusal lacks the range of ApiVersions: %+v", refusal.ApiKeys)
		}
		offered := refusal.ApiKeys[index]
		probe.Equal(t, "lowest version", offered.MinVersion, 0)
		retry := probe.Ask[*kmsg.ApiVersionsResponse](c, offered.MaxVersion, apiVersionsRequest())
		probe.Code(t, "retry at the offered version", retry.ErrorCode, nil)
	}
}

// Receive reads no header tags here, so one would shift the body.
func TestApiVersionsResponsesNeverHaveHeaderTags(t *testing.T) {
	c := start(t, nil).Dial(t)
	plain := probe.Ask[*kmsg.ApiVersionsResponse](c, 0, apiVersionsRequest())
	flexible := probe.Ask[*kmsg.ApiVersionsResponse](c, probe.APIVersionsVersion, apiVersionsRequest())
	probe.Code(t, "flexible version", flexible.ErrorCode, nil)
	probe.Equal(t, "ranges", flexible.ApiKeys, plain.ApiKeys)
}

func TestNullOrEmptyClientIDIsAcceptedAndTagsFollowIt(t *testing.T) {
	b := start(t, nil)
	topic := b.Dial(t).CreateTopic(1, nil)
	for name, clientID := range map[string]*string{"null": nil, "empty": new(""), "not UTF-8": new("\xff\n")} {
		for _, header := range []struct {
			name    string
			version int16
			tags    []byte
		}{
			{"plain", 8, nil},
			{"flexible", 9, []byte{0}},
			{"unknown tags", 9, []byte{2, 7, 3, 'a', 'b', 'c', 9, 0}},
		} {
			t.Run(name+"/"+header.name, func(t *testing.T) {
				c, request := b.Dial(t), probe.MetadataRequest(topic)
				call := c.Prepare(header.version, request)
				frame := append(kbin.AppendNullableString(call.Frame[:clientIDAt], clientID), header.tags...)
				c.Write(resized(request.AppendTo(frame)))
				described := probe.Only(t, c.Receive(call).(*kmsg.MetadataResponse).Topics)
				probe.Equal(t, "topic", probe.Text(described.Topic), topic)
			})
		}
	}
}

func TestUnknownTaggedFieldsAreSkipped(t *testing.T) {
	c := start(t, nil).Dial(t)
	topic := c.CreateTopic(2, nil)
	request := probe.ProduceRequest(1, topic, batchOf("a"), batchOf("b"))
	request.UnknownTags.Set(90, []byte("request"))
	request.Topics[0].UnknownTags.Set(91, []byte("topic"))
	request.Topics[0].Partitions[0].UnknownTags.Set(92, []byte("partition"))
	for _, answer := range produce(t, c, probe.ProduceVersion, request) {
		probe.Code(t, "Produce", answer.ErrorCode, nil)
	}
	answers := fetch(t, c, probe.FetchVersion, probe.FetchRequest(topic, 0, 0))
	probe.Equal(t, "values after the tags", values(t, answers[1].RecordBatches), []string{"b"})
}

func TestResponsesLeaveInRequestOrderEvenBehindAWaitingFetch(t *testing.T) {
	b := start(t, nil)
	c := b.Dial(t)
	topic, other := c.CreateTopic(1, nil), c.CreateTopic(1, nil)
	calls := []probe.Call{
		c.Send(probe.FetchVersion, longPoll(1, probe.FetchRequest(topic, 0))),
		c.Send(0, apiVersionsRequest()),
		c.Send(0, probe.MetadataRequest(topic)),
		c.Send(probe.ProduceVersion, probe.ProduceRequest(1, other, batchOf("behind"))),
		c.Send(probe.ListOffsetsVersion, probe.ListOffsetsRequest(topic, probe.Latest)),
	}
	c.ExpectSilence()
	b.Dial(t).Produce(topic, probe.Values("wake"))
	for _, call := range calls {
		c.Receive(call)
	}
}

func TestAResponseIsNotHeldBackByTheWaitingFetchBehindIt(t *testing.T) {
	c := start(t, nil).Dial(t)
	idle, topic := c.CreateTopic(1, nil), c.CreateTopic(1, nil)
	first := c.Prepare(probe.ProduceVersion, probe.ProduceRequest(probe.AcksAll, topic, batchOf("a")))
	second := c.Prepare(probe.MetadataVersion, probe.MetadataRequest(topic))
	c.Write(slices.Concat(first.Frame, second.Frame, c.Prepare(probe.FetchVersion, longPoll(1, probe.FetchRequest(idle, 0))).Frame))
	c.Receive(first)
	c.Receive(second)
	c.ExpectSilence()
}

func TestAResponseIsNotHeldBackByHalfARequestBehindIt(t *testing.T) {
	c := start(t, nil).Dial(t)
	topic := c.CreateTopic(1, nil)
	for _, acks := range []int16{1, probe.AcksAll} {
		for _, cut := range []int{2, 40} {
			first := c.Prepare(probe.ProduceVersion, probe.ProduceRequest(acks, topic, batchOf("a")))
			second := c.Prepare(probe.ProduceVersion, probe.ProduceRequest(acks, topic, batchOf("b")))
			c.Write(slices.Concat(first.Frame, second.Frame[:cut]))
			c.Receive(first)
			c.Write(second.Frame[cut:])
			c.Receive(second)
		}
	}
	probe.Equal(t, "log end", c.Offset(topic, probe.Latest), 8)
}

func TestARequestMayArriveOneByteAtATime(t *testing.T) {
	c := start(t, nil).Dial(t)
	topic := c.CreateTopic(1, nil)
	call := c.Prepare(probe.ProduceVersion, probe.ProduceRequest(1, topic, batchOf("slow")))
	for piece := range slices.Chunk(call.Frame, 1) {
		c.Write(piece)
	}
	c.Receive(call)
	probe.Equal(t, "values", valuesOf(c.Consume(probe.FetchVersion, topic, 0)), []string{"slow"})
}

func TestAMalformedRequestClosesOnlyItsOwnConnection(t *testing.T) {
	b := start(t, nil)
	bystander := b.Dial(t)
	topic := bystander.CreateTopic(1, nil)
	set16 := func(at int, value int16) func([]byte) []byte {
		return func(frame []byte) []byte {
			binary.BigEndian.PutUint16(frame[at:], uint16(value))
			return frame
		}
	}
	for name, spoil := range map[string]func(frame []byte) []byte{
		"negative size":        func(frame []byte) []byte { return append(kbin.AppendInt32(nil, -1), frame[keyAt:]...) },
		"size beyond 100 MiB":  func(frame []byte) []byte { return append(kbin.AppendInt32(nil, 100<<20+1), frame[keyAt:]...) },
		"half a header":        func(frame []byte) []byte { return resized(frame[:versionAt+2]) },
		"body cut short":       func(frame []byte) []byte { return resized(frame[:len(frame)-10]) },
		"unknown key":          set16(keyAt, 999),
		"negative key":         set16(keyAt, -1),
		"unknown version":      set16(versionAt, 99),
		"negative version":     set16(versionAt, -1),
		"client id beyond end": set16(clientIDAt, 30000),
		"HTTP":                 func([]byte) []byte { return []byte("GET / HTTP/1.1\r\n\r\n") },
	} {
		t.Run(name, func(t *testing.T) {
			c := b.Dial(t)
			c.Write(spoil(c.Prepare(7, probe.ProduceRequest(1, topic, batchOf("spoiled"))).Frame))
			c.ExpectHangUp()
		})
	}
	probe.Equal(t, "first offset of a sound request", bystander.Produce(topic, probe.Values("sound")), 0)
}

func TestEachRequestedPartitionIsAnsweredWithUnknownOffsetsAsMinusOne(t *testing.T) {
	b := start(t, nil)
	known, unknown := b.Dial(t).CreateTopic(1, nil), probe.TopicName()
	// Only partition 0 of the known topic exists.
	each := func(t *testing.T, ask func(topic string) func(partition int32) (code int16, offsets []int64)) {
		for _, topic := range []string{known, unknown} {
			answer := ask(topic)
			for partition := range int32(2) {
				code, offsets := answer(partition)
				what := fmt.Sprintf("partition %d, topic known: %t", partition, topic == known)
				if topic == known && partition == 0 {
					probe.Code(t, what, code, nil)
					continue
				}
				probe.Code(t, what, code, kerr.UnknownTopicOrPartition)
				probe.Equal(t, "offsets of "+what, offsets, slices.Repeat([]int64{-1}, len(offsets)))
			}
		}
	}
	// kmsg reports -1 for the fields that a version lacks.
	t.Run("Produce", func(t *testing.T) {
		eachVersion(t, b, 0, probe.ProduceVersion, func(t *testing.T, c *probe.Conn, version int16) {
			records := probe.Encode(produceFormat(version), probe.Uncompressed, probe.Values("a"))
			each(t, func(topic string) func(int32) (int16, []int64) {
				answers := produce(t, c, version, probe.ProduceRequest(1, topic, records, records))
				return func(p int32) (int16, []int64) {
					return answers[p].ErrorCode, []int64{answers[p].BaseOffset, answers[p].LogAppendTime, answers[p].LogStartOffset}
				}
			})
		})
	})
	t.Run("Fetch", func(t *testing.T) {
		eachVersion(t, b, 0, probe.FetchVersion, func(t *testing.T, c *probe.Conn, version int16) {
			each(t, func(topic string) func(int32) (int16, []int64) {
				answers := fetch(t, c, version, probe.FetchRequest(topic, 0, 0))
				return func(p int32) (int16, []int64) {
					return answers[p].ErrorCode, []int64{answers[p].HighWatermark, answers[p].LastStableOffset, answers[p].LogStartOffset}
				}
			})
		})
	})
	t.Run("ListOffsets", func(t *testing.T) {
		eachVersion(t, b, 0, probe.ListOffsetsVersion, func(t *testing.T, c *probe.Conn, version int16) {
			each(t, func(topic string) func(int32) (int16, []int64) {
				answers := listOffsets(t, c, version, probe.ListOffsetsRequest(topic, probe.Latest, probe.Latest))
				return func(p int32) (int16, []int64) {
					return answers[p].ErrorCode, append(answers[p].OldStyleOffsets, answers[p].Offset, answers[p].Timestamp, int64(answers[p].LeaderEpoch))
				}
			})
		})
	})
}

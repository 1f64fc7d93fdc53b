package protocol

import (
	"bytes"
	"errors"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// fill gives every field under v a random value, and lists up to three elements.
func fill(v reflect.Value, random *rand.Rand) {
	switch v.Kind() {
	case reflect.Struct:
		if tags, ok := v.Addr().Interface().(*kmsg.Tags); ok {
			for i := range random.Uint32N(3) {
				tags.Set(100+i, nil)
			}
			return
		}
		for _, field := range v.Fields() {
			fill(field, random)
		}
	case reflect.Slice:
		n := random.IntN(4)
		v.Set(reflect.MakeSlice(v.Type(), n, n))
		fallthrough
	case reflect.Array:
		for i := range v.Len() {
			fill(v.Index(i), random)
		}
	case reflect.Pointer:
		if random.IntN(3) > 0 {
			v.Set(reflect.New(v.Type().Elem()))
			fill(v.Elem(), random)
		}
	case reflect.String:
		v.SetString(strings.Repeat("x", random.IntN(4)))
	case reflect.Bool:
		v.SetBool(random.IntN(2) == 0)
	default:
		v.Set(reflect.ValueOf(random.Int64()).Convert(v.Type()))
	}
}

// structuresUnder counts the strings and structures in the lists under v.
func structuresUnder(v reflect.Value) (n int) {
	switch v.Kind() {
	case reflect.Struct:
		for _, field := range v.Fields() {
			n += structuresUnder(field)
		}
	case reflect.Slice:
		for i := 0; i < v.Len() && !isFixed(v.Type().Elem()); i++ {
			n += 1 + structuresUnder(v.Index(i))
		}
	default:
	}
	return n
}

func eachRandomRequest(t *testing.T, times int, check func(Request, *rand.Rand)) {
	random := rand.New(rand.NewPCG(1, 2))
	for api := range APIs() {
		for version := api.MinVersion; version <= max(api.MaxVersion, api.BrokerVersion); version++ {
			for i := 0; i < times && (version <= api.MaxVersion || api.IsBrokerVersion(version)); i++ {
				message := api.Key.Request()
				fill(reflect.ValueOf(message).Elem(), random)
				message.SetVersion(version)
				check(parse(t, message), random)
			}
		}
	}
}

func TestWeighingWalksExactlyWhatKmsgEncodes(t *testing.T) {
	eachRandomRequest(t, 20, func(request Request, _ *rand.Rand) {
		if _, err := request.Weigh(math.MaxInt); err != nil {
			t.Fatalf("% x: %v", request.Body, err)
		}
		if len(request.Body) > 0 {
			request.Body = request.Body[:len(request.Body)-1]
			if _, err := request.Weigh(math.MaxInt); err == nil {
				t.Fatalf("%v was accepted without its last byte", request)
			}
		}
	})
}

func TestNoDamagedRequestDecodesToMoreThanItWeighs(t *testing.T) {
	eachRandomRequest(t, 50, func(request Request, random *rand.Rand) {
		if len(request.Body) > 0 {
			request.Body[random.IntN(len(request.Body))] = []byte{0, 1, 2, 9, 0x80, 0xff}[random.IntN(6)]
		}
		request.Body = append(request.Body, make([]byte, 300)...)
		if weight, err := request.Weigh(math.MaxInt); err == nil {
			message := request.API.Key.Request()
			_ = request.Decode(message) // what it allocated counts either way
			if n := structuresUnder(reflect.ValueOf(message).Elem()); n > weight {
				t.Fatalf("%v weighs %d and has %d elements: % x", request, weight, n, request.Body)
			}
		}
	})
}

func TestAbsurdRequestsAreRefusedWithoutAllocatingForThem(t *testing.T) {
	const most = 1000
	tagged := &kmsg.HeartbeatRequest{Version: 4}
	for tag := range uint32(most + 1) {
		tagged.UnknownTags.Set(tag, nil)
	}
	for name, message := range map[string]kmsg.Request{
		"partitions": &kmsg.ProduceRequest{Topics: []kmsg.ProduceRequestTopic{{Partitions: make([]kmsg.ProduceRequestTopicPartition, most)}}},
		"names":      &kmsg.DescribeGroupsRequest{Groups: make([]string, most+1)},
		"numbers":    &kmsg.ElectLeadersRequest{Topics: []kmsg.ElectLeadersRequestTopic{{Partitions: make([]int32, most)}}},
		"long names": &kmsg.DeleteGroupsRequest{Groups: slices.Repeat([]string{strings.Repeat("x", 30_000)}, 5)},
		"settings":   &kmsg.DescribeConfigsRequest{Resources: make([]kmsg.DescribeConfigsRequestResource, most/10)},
		"tags":       tagged,
	} {
		request := parse(t, message)
		var err error
		allocations := testing.AllocsPerRun(1, func() { _, err = request.Weigh(most) })
		if limit, ok := errors.AsType[*LimitError](err); !ok || limit.Setting != "request.max.elements" || allocations > 20 {
			t.Errorf("%s: %v after %v allocations", name, err, allocations)
		}
	}

	// kmsg believes any count that is no more than the bytes that are left.
	lying := parse(t, &kmsg.MetadataRequest{Version: 1})
	lying.Body = append(kbin.AppendInt32(nil, 500), bytes.Repeat([]byte{1}, 500)...)
	if _, err := lying.Weigh(most); err == nil {
		t.Error("a false count was accepted")
	}
}

func TestWhatIsCostlyToDescribeIsDescribedOnce(t *testing.T) {
	broker := kmsg.DescribeConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: "1"}
	partitions := func(numbers ...int32) []kmsg.DescribeProducersRequestTopic {
		return []kmsg.DescribeProducersRequestTopic{{Topic: "t", Partitions: numbers}}
	}
	for _, c := range [][2]kmsg.Request{
		{&kmsg.DescribeGroupsRequest{Groups: []string{"a", "b", "a"}}, &kmsg.DescribeGroupsRequest{Groups: []string{"a", "b"}}},
		{&kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{"a", "a"}}, &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{"a"}}},
		{&kmsg.DescribeProducersRequest{Topics: partitions(1, 1, 2)}, &kmsg.DescribeProducersRequest{Topics: partitions(1, 2)}},
		{
			&kmsg.DescribeConfigsRequest{Resources: []kmsg.DescribeConfigsRequestResource{broker, broker}},
			&kmsg.DescribeConfigsRequest{Resources: []kmsg.DescribeConfigsRequestResource{broker}},
		},
	} {
		request := parse(t, c[0])
		got := request.API.Key.Request()
		if must(t, request.Decode(got)); !bytes.Equal(got.AppendTo(nil), c[1].AppendTo(nil)) {
			t.Errorf("%v: got %+v", request, got)
		}
	}
}

func TestTheShortcutForProduceAgreesWithItsDecoder(t *testing.T) {
	var decoded ProduceRequest
	for version := int16(3); version <= LookupAPI(kmsg.Produce).MaxVersion; version++ {
		usual := kmsg.NewRequestFormatter(kmsg.FormatterClientID("c")).AppendRequest(nil, &kmsg.ProduceRequest{Version: version, Topics: []kmsg.ProduceRequestTopic{
			{Topic: "ab", Partitions: make([]kmsg.ProduceRequestTopicPartition, 1)},
		}}, 1)
		if weight, ok := WeighUsualProduce(usual); weight != 2 || !ok {
			t.Errorf("v%d: got %d, %v", version, weight, ok)
		}
		// Whichever byte is changed, the zeros after the frame must not become more partitions.
		for at := prefixBytes; at < len(usual); at++ {
			for value := range 256 {
				frame := slices.Concat(usual, make([]byte, 3000))
				frame[at] = byte(value)
				WeighUsualProduce(frame[:at+1])
				request, err := ParseRequest(frame)
				if _, ok := WeighUsualProduce(frame); ok && err == nil {
					if _ = decoded.Decode(request); len(decoded.Partitions) > 1 {
						t.Fatalf("v%d: % x has %d partitions", version, frame[:len(usual)], len(decoded.Partitions))
					}
				}
			}
		}
	}
}

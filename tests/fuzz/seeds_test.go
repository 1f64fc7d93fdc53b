package fuzz

import (
	"iter"
	"reflect"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/conf"
	"gregor/protocol"
	"gregor/protocol/record"
)

const (
	topic       = "t"
	maxElements = 1000
)

var limits = &conf.NetworkLimits{MaxRequestBytes: 1 << 20, MaxListRequestBytes: 1 << 20, MaxSimpleRequestBytes: 64 << 10}

// seeds yields a request for every served version, with one element in each list and names that a broker knows.
func seeds() iter.Seq[kmsg.Request] {
	return func(yield func(kmsg.Request) bool) {
		for api := range protocol.APIs() {
			for version := api.MinVersion; version <= max(api.MaxVersion, api.BrokerVersion); version++ {
				request := api.Key.Request()
				fill("", reflect.ValueOf(request).Elem())
				request.SetVersion(version)
				if (version <= api.MaxVersion || version == api.BrokerVersion) && !yield(request) {
					return
				}
			}
		}
	}
}

var (
	texts   = map[string]string{"MemberID": "", "Name": "retention.ms", "Value": "1000", "ProtocolType": "consumer"}
	numbers = map[string]int64{"Acks": 1, "NumPartitions": 1, "ReplicationFactor": 1, "Count": 2, "ResourceType": 2, "Generation": -1}
)

func fill(name string, v reflect.Value) {
	switch number, listed := numbers[name]; {
	case name == "Records":
		v.SetBytes(record.Build(record.Header{ProducerID: -1}, record.Record{Key: []byte("k"), Value: []byte("v")}))
	case name == "UnknownTags", name == "InstanceID", name == "ReplicaAssignment":
	case v.Kind() == reflect.Struct:
		if defaults, ok := v.Addr().Interface().(interface{ Default() }); ok {
			defaults.Default()
		}
		for field, value := range v.Fields() {
			fill(field.Name, value)
		}
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(name, v.Elem())
	case v.Kind() == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(name, v.Index(0))
	case v.Kind() == reflect.String:
		text, listed := texts[name]
		if v.SetString(topic); listed {
			v.SetString(text)
		}
	case v.CanInt() && listed:
		v.SetInt(number)
	case v.CanInt() && strings.HasSuffix(name, "MaxBytes"):
		v.SetInt(1000)
	case v.CanInt() && strings.HasSuffix(name, "Millis"):
		v.SetInt(5)
	}
}

// unsized returns a request's frame without the size, which a mutation would nearly always make wrong.
func unsized(request kmsg.Request) []byte {
	return kmsg.NewRequestFormatter(kmsg.FormatterClientID("fuzz")).AppendRequest(nil, request, 1)[protocol.SizeBytes:]
}

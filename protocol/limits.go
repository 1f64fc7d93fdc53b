package protocol

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/conf"
)

// LimitError says what went past a limit, and which setting moves it.
type LimitError struct {
	Setting string
	What    string
}

// PastLimit returns a *LimitError.
func PastLimit(setting, format string, args ...any) error {
	return &LimitError{Setting: setting, What: fmt.Sprintf(format, args...)}
}

func (e *LimitError) Error() string { return e.What + " (" + e.Setting + ")" }

// sizeClass says which setting caps the frames of an API.
type sizeClass uint8

const (
	smallRequest sizeClass = iota
	largeRequest
	anySize
)

func (c sizeClass) limit(limits *conf.NetworkLimits) (setting string, maxBytes int32) {
	switch c {
	case smallRequest:
		return "socket.simple.request.max.bytes", limits.MaxSimpleRequestBytes
	case largeRequest:
		return "socket.list.request.max.bytes", limits.MaxListRequestBytes
	default:
		return "socket.request.max.bytes", limits.MaxRequestBytes
	}
}

// Foreign names the protocol that a connection's first bytes belong to, if it is a well-known one other than Kafka's.
func Foreign(first []byte) string {
	if bytes.HasPrefix(first, []byte{0x16, 3}) {
		return "TLS"
	}
	if slices.Contains([]string{"GET ", "HEAD", "POST", "PUT ", "DELE", "CONN", "OPTI", "PATC", "TRAC", "PRI "}, string(first[:min(len(first), 4)])) {
		return "HTTP"
	}
	return ""
}

// dropRepeats keeps the first mention of each thing whose description can be far
// larger than its name. Otherwise a small request could ask for gigabytes.
func dropRepeats(message kmsg.Request) {
	switch m := message.(type) {
	case *kmsg.DescribeGroupsRequest:
		m.Groups = slices.DeleteFunc(m.Groups, repeats[string]())
	case *kmsg.DescribeTransactionsRequest:
		m.TransactionalIDs = slices.DeleteFunc(m.TransactionalIDs, repeats[string]())
	case *kmsg.DescribeProducersRequest:
		repeated := repeats[TopicPartition]()
		for i, topic := range m.Topics {
			m.Topics[i].Partitions = slices.DeleteFunc(topic.Partitions, func(partition int32) bool {
				return repeated(TopicPartition{Topic: topic.Topic, Partition: partition})
			})
		}
	case *kmsg.DescribeConfigsRequest:
		repeated := repeats[string]()
		m.Resources = slices.DeleteFunc(m.Resources, func(r kmsg.DescribeConfigsRequestResource) bool {
			return r.ResourceType == kmsg.ConfigResourceTypeBroker && len(r.ConfigNames) == 0 && repeated(r.ResourceName)
		})
	}
}

// repeats returns a function that reports whether it has been given a key before.
func repeats[Key comparable]() func(Key) bool {
	seen := map[Key]bool{}
	return func(key Key) bool {
		repeated := seen[key]
		seen[key] = true
		return repeated
	}
}

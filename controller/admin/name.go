package admin

import (
	"strings"

	"gregor/protocol"
)

// The topics that brokers keep for themselves.
const (
	OffsetsTopic          = "__consumer_offsets"
	TransactionStateTopic = "__transaction_state"
)

// maxTopicNameLength leaves room in a file name for a dash and the partition.
const maxTopicNameLength = 249

// IsInternal reports whether brokers keep the topic for themselves.
func IsInternal(topic string) bool { return topic == OffsetsTopic || topic == TransactionStateTopic }

// CheckTopicName refuses a name that Kafka would.
func CheckTopicName(name string) error {
	if name == "" || name == "." || name == ".." {
		return protocol.Errorf(protocol.InvalidTopic, "a topic cannot be named %q", name)
	}
	for _, r := range name {
		if !isLegal(r) {
			return protocol.Errorf(protocol.InvalidTopic,
				"topic name %.300q contains %q; use only ASCII letters, digits, '.', '_' and '-'", name, r)
		}
	}
	if len(name) > maxTopicNameLength {
		return protocol.Errorf(protocol.InvalidTopic,
			"topic name %.20q... has %d characters, and the most is %d", name, len(name), maxTopicNameLength)
	}
	return nil
}

func isLegal(r rune) bool {
	return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || r == '.' || r == '_' || r == '-'
}

// canCollide reports whether another name could have the same collisionKey.
func canCollide(name string) bool { return strings.ContainsAny(name, "._") }

// collisionKey is the name as metrics spell it. No two topics may share one.
func collisionKey(name string) string { return strings.ReplaceAll(name, ".", "_") }

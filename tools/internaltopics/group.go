package internaltopics

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/protocol"
)

const (
	groupKey       = 2
	lastGroupValue = 4
)

// GroupMetadata is one generation of a group.
type GroupMetadata struct {
	Key   *kmsg.GroupMetadataKey
	Value *kmsg.GroupMetadataValue // nil if the group was deleted
}

func decodeGroupMetadata(key, value []byte) (Record, error) {
	k, keyErr := decode[kmsg.GroupMetadataKey]("key", key, groupKey)
	v, valueErr := decode[kmsg.GroupMetadataValue]("value", value, lastGroupValue)
	return GroupMetadata{k, v}, cmp.Or(keyErr, valueErr)
}

func (g GroupMetadata) protocol() string {
	if g.Value.Protocol == nil {
		return "null"
	}
	return *g.Value.Protocol
}

func (g GroupMetadata) members(separator string, word func(kmsg.GroupMetadataValueMember) string) string {
	var words []string
	for _, member := range g.Value.Members {
		words = append(words, word(member))
	}
	slices.Sort(words)
	return strings.Join(words, separator)
}

// Line implements Record.
func (g GroupMetadata) Line() string {
	if g.Value == nil {
		return g.Key.Group + "::" + tombstone
	}
	protocolType, state := "None", "Empty"
	if len(g.Value.Members) > 0 {
		protocolType, state = "Some("+g.Value.ProtocolType+")", "Stable"
	}
	members := g.members(", ", func(m kmsg.GroupMetadataValueMember) string {
		if g.Value.Version == 0 {
			m.RebalanceTimeoutMillis = m.SessionTimeoutMillis
		}
		return fmt.Sprintf("%s -> MemberMetadata(memberId=%[1]s, clientId=%s, clientHost=%s, sessionTimeoutMs=%d, rebalanceTimeoutMs=%d, supportedProtocols=List(%s), )",
			m.MemberID, m.ClientID, m.ClientHost, m.SessionTimeoutMillis, m.RebalanceTimeoutMillis, g.protocol())
	})
	return fmt.Sprintf("%s::GroupMetadata(groupId=%[1]s, generation=%d, protocolType=%s, currentState=%s, members=Map(%s))",
		g.Key.Group, g.Value.Generation, protocolType, state, members)
}

// Dump implements Record.
func (g GroupMetadata) Dump() (key, payload string) {
	key = "metadata::" + g.Key.Group
	if g.Value == nil {
		return key, tombstone
	}
	protocolType := ""
	if len(g.Value.Members) > 0 {
		protocolType = g.Value.ProtocolType
	}
	members := g.members(",", func(m kmsg.GroupMetadataValueMember) string {
		var assignment kmsg.ConsumerMemberAssignment
		if protocolType != "consumer" || assignment.ReadFrom(m.Assignment) != nil {
			return fmt.Sprintf("%s=%X", m.MemberID, m.Assignment)
		}
		var partitions []protocol.TopicPartition
		for _, topic := range assignment.Topics {
			partitions = appendPartitions(partitions, topic.Topic, topic.Partitions)
		}
		return m.MemberID + "=[" + joinPartitions(partitions) + "]"
	})
	return key, fmt.Sprintf("%s:%s:%d:{%s}", protocolType, g.protocol(), g.Value.Generation, members)
}

// MarshalJSON implements Record.
func (g GroupMetadata) MarshalJSON() ([]byte, error) {
	type key struct {
		Group string `json:"group"`
	}
	type member struct {
		MemberID         string   `json:"memberId"`
		InstanceID       **string `json:"groupInstanceId,omitempty"`
		ClientID         string   `json:"clientId"`
		ClientHost       string   `json:"clientHost"`
		RebalanceTimeout *int32   `json:"rebalanceTimeout,omitempty"`
		SessionTimeout   int32    `json:"sessionTimeout"`
		Subscription     []byte   `json:"subscription"`
		Assignment       []byte   `json:"assignment"`
	}
	type value struct {
		ProtocolType   string   `json:"protocolType"`
		Generation     int32    `json:"generation"`
		Protocol       *string  `json:"protocol"`
		Leader         *string  `json:"leader"`
		StateTimestamp *int64   `json:"currentStateTimestamp,omitempty"`
		Members        []member `json:"members"`
	}
	k, v := versioned[key]{g.Key.Version, key{g.Key.Group}}, g.Value
	if v == nil {
		return marshal[key, value](k, nil)
	}
	members := make([]member, len(v.Members))
	for i, m := range v.Members {
		members[i] = member{
			m.MemberID, when(v.Version >= 3, m.InstanceID), m.ClientID, m.ClientHost,
			when(v.Version >= 1, m.RebalanceTimeoutMillis), m.SessionTimeoutMillis, m.Subscription, m.Assignment,
		}
	}
	return marshal(k, &versioned[value]{v.Version, value{
		v.ProtocolType, v.Generation, v.Protocol, v.Leader, when(v.Version >= 2, v.CurrentStateTimestamp), members,
	}})
}

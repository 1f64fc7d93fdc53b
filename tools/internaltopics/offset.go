package internaltopics

import (
	"cmp"
	"fmt"
	"strconv"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	lastOffsetKey   = 1
	lastOffsetValue = 4
)

// OffsetCommit is a group's offset in one partition.
type OffsetCommit struct {
	Key   *kmsg.OffsetCommitKey
	Value *kmsg.OffsetCommitValue // nil if the offset was deleted
}

func decodeOffsetCommit(key, value []byte) (Record, error) {
	k, keyErr := decode[kmsg.OffsetCommitKey]("key", key, lastOffsetKey)
	v, valueErr := decode[kmsg.OffsetCommitValue]("value", value, lastOffsetValue)
	return OffsetCommit{k, v}, cmp.Or(keyErr, valueErr)
}

// expires reports whether the value is of the one version that has its own expiry.
func (c OffsetCommit) expires() bool { return c.Value.Version == 1 }

// Line implements Record.
func (c OffsetCommit) Line() string {
	value := tombstone
	if v := c.Value; v != nil {
		expiry := int64(-1)
		if c.expires() {
			expiry = v.ExpireTimestamp
		}
		value = fmt.Sprintf("[OffsetMetadata[%d,%s],CommitTime %d,ExpirationTime %d]",
			v.Offset, cmp.Or(v.Metadata, "NO_METADATA"), v.CommitTimestamp, expiry)
	}
	return fmt.Sprintf("[%s,%s,%d]::%s", c.Key.Group, c.Key.Topic, c.Key.Partition, value)
}

// Dump implements Record.
func (c OffsetCommit) Dump() (key, payload string) {
	key = fmt.Sprintf("offset::%s:%s:%d", c.Key.Group, c.Key.Topic, c.Key.Partition)
	if c.Value == nil {
		return key, tombstone
	}
	payload = strconv.FormatInt(c.Value.Offset, 10)
	if c.Value.Metadata != "" {
		payload += ":" + c.Value.Metadata
	}
	return key, payload
}

// MarshalJSON implements Record.
func (c OffsetCommit) MarshalJSON() ([]byte, error) {
	type key struct {
		Group     string `json:"group"`
		Topic     string `json:"topic"`
		Partition int32  `json:"partition"`
	}
	type value struct {
		Offset          int64  `json:"offset"`
		LeaderEpoch     *int32 `json:"leaderEpoch,omitempty"`
		Metadata        string `json:"metadata"`
		CommitTimestamp int64  `json:"commitTimestamp"`
		ExpireTimestamp *int64 `json:"expireTimestamp,omitempty"`
	}
	k, v := versioned[key]{c.Key.Version, key{c.Key.Group, c.Key.Topic, c.Key.Partition}}, c.Value
	if v == nil {
		return marshal[key, value](k, nil)
	}
	return marshal(k, &versioned[value]{v.Version, value{
		v.Offset, when(v.Version >= 3, v.LeaderEpoch), v.Metadata, v.CommitTimestamp, when(c.expires(), v.ExpireTimestamp),
	}})
}

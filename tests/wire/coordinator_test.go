package wire

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/tests/internal/probe"
)

const offsetsTopic = "__consumer_offsets"

// findCoordinator asks for a group's coordinator until there is one or the error is not worth a retry.
func findCoordinator(t *testing.T, c *probe.Conn, version int16) *kmsg.FindCoordinatorResponse {
	t.Helper()
	var response *kmsg.FindCoordinatorResponse
	probe.Eventually(t, "a coordinator is available", func() bool {
		response = probe.Ask[*kmsg.FindCoordinatorResponse](c, version, &kmsg.FindCoordinatorRequest{CoordinatorKey: "group"})
		return response.ErrorCode != kerr.CoordinatorNotAvailable.Code
	})
	return response
}

func TestFindCoordinatorNamesTheBroker(t *testing.T) {
	b := start(t, nil)
	eachVersion(t, b, 0, probe.FindCoordinatorVersion, func(t *testing.T, c *probe.Conn, version int16) {
		response := findCoordinator(t, c, version)
		probe.Code(t, "FindCoordinator", response.ErrorCode, nil)
		probe.Equal(t, "broker id", response.NodeID, b.ID)
		probe.Equal(t, "address", address(response.Host, response.Port), b.Addr())
	})
}

func TestTheOffsetsTopicIsCompactedHoweverItCameToBeCreated(t *testing.T) {
	for name, test := range map[string]struct {
		autoCreate string
		create     func(t *testing.T, c *probe.Conn)
	}{
		"by FindCoordinator": {"false", func(t *testing.T, c *probe.Conn) { findCoordinator(t, c, probe.FindCoordinatorVersion) }},
		"by Metadata":        {"true", func(t *testing.T, c *probe.Conn) { autoCreate(t, c, 0, offsetsTopic) }},
		"by CreateTopics": {"false", func(t *testing.T, c *probe.Conn) {
			created := c.TryCreate(kmsg.CreateTopicsRequestTopic{Topic: offsetsTopic, NumPartitions: 3, ReplicationFactor: 1})
			probe.Code(t, "CreateTopics", created.ErrorCode, nil)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			c := start(t, probe.Settings{"offsets.topic.num.partitions": "3", "auto.create.topics.enable": test.autoCreate}).Dial(t)
			test.create(t, c)
			described := c.Metadata(offsetsTopic)
			probe.Equal(t, "internal", described.IsInternal, true)
			probe.Equal(t, "partitions", len(described.Partitions), 3)
			probe.Equal(t, "cleanup.policy", c.TopicSetting(offsetsTopic, "cleanup.policy"), "compact")
		})
	}
}

package admin

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/tests/internal/probe"
)

func (c *cluster) delete(topic string) error {
	c.t.Helper()
	responses, err := c.admin.DeleteTopics(c.ctx, topic)
	probe.Must(c.t, err)
	return responses[topic].Err
}

func TestEveryVersionOfDeleteTopicsRemovesLogsAndZnodes(t *testing.T) {
	c := start(t, 2, nil)
	conn := c.dial(1 - c.Controller())
	for version := range int16(7) {
		topic := probe.TopicName()
		c.create(topic, 0, 1)
		request := kmsg.NewPtrDeleteTopicsRequest()
		request.TopicNames, request.Topics = []string{topic}, []kmsg.DeleteTopicsRequestTopic{{TopicID: c.describe(topic).TopicID}}
		answer := probe.Only(t, probe.Ask[*kmsg.DeleteTopicsResponse](conn, version, request).Topics)
		probe.Code(t, "DeleteTopics", answer.ErrorCode, nil)
		probe.Equal(t, "name", *answer.Topic, topic)
		probe.Equal(t, "znodes are left", c.exists("/brokers/topics/"+topic) || c.exists("/config/topics/"+topic), false)
		c.awaitNoLogs(0, topic)
		c.awaitNoLogs(1, topic)
	}
}

func TestDeleteTopicsNamesWhatIsWrong(t *testing.T) {
	c := start(t, 1, nil)
	c.create("a", 0)
	request := kmsg.NewPtrDeleteTopicsRequest()
	request.Topics = []kmsg.DeleteTopicsRequestTopic{
		{Topic: new("absent")}, {TopicID: [16]byte{1}}, {}, {Topic: new("a"), TopicID: c.describe("a").TopicID}, {Topic: new("../a")}, {Topic: new("__consumer_offsets")},
	}
	answers := probe.Ask[*kmsg.DeleteTopicsResponse](c.dial(0), 6, request).Topics
	for i, want := range []*kerr.Error{
		kerr.UnknownTopicOrPartition, kerr.UnknownTopicID, kerr.UnknownTopicID, kerr.InvalidRequest, kerr.InvalidTopicException, kerr.InvalidTopicException,
	} {
		probe.Code(t, *answers[i].ErrorMessage, answers[i].ErrorCode, want)
	}
	c.expectRecords("a")
}

func TestTopicThatBrokersHaveNotHeardOfIsGoneOnceDeleted(t *testing.T) {
	c := start(t, 1, nil)
	c.write("/brokers/topics/a", "nonsense")
	probe.Must(t, c.delete("a"))
	probe.Equal(t, "the znode is left", c.exists("/brokers/topics/a"), false)
}

func TestBrokerThatMissedADeletionDoesNotBringTheRecordsBack(t *testing.T) {
	c := start(t, 2, nil)
	c.create("gone", 1, 0)
	c.create("again", 1, 0)
	c.Stop(1)
	c.await("again", 0, 0)
	probe.Must(t, c.delete("again"))
	c.write("/admin/delete_topics/gone", "")
	c.awaitRemoval("/admin/delete_topics/gone")
	c.write("/brokers/topics/again", `{"version":1,"partitions":{"0":[1]}}`)

	c.Restart(1)
	c.await("again", 1, 1)
	c.awaitNoLogs(1, "gone")
	probe.Equal(t, "end offset", c.dial(1).ListOffsets(1, probe.ListOffsetsRequest("again", probe.Latest)).Offset, 0)
}

func TestMarkedTopicIsKeptUntilDeletionIsEnabled(t *testing.T) {
	c := start(t, 1, probe.Settings{"delete.topic.enable": "false"})
	c.create("a", 0)
	failsWith(t, c.delete("a"), kerr.TopicDeletionDisabled)
	probe.Equal(t, "marked", c.exists("/admin/delete_topics/a"), false)

	// The controller has seen the first mark by the time that it removes the second.
	c.write("/admin/delete_topics/a", "")
	c.write("/admin/delete_topics/absent", "")
	c.awaitRemoval("/admin/delete_topics/absent")
	probe.Equal(t, "marked", c.exists("/admin/delete_topics/a"), true)
	c.expectRecords("a")

	c.Configure(0, probe.Settings{"delete.topic.enable": "true"})
	c.Restart(0)
	c.awaitRemoval("/brokers/topics/a")
	c.awaitNoLogs(0, "a")
}

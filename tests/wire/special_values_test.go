package wire

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/broker/brokertest"
	"gregor/tests/internal/probe"
)

func TestListOffsetsRefusesWhatItDoesNotUnderstand(t *testing.T) {
	b := start(t, nil)
	topic := b.Dial(t).CreateTopic(1, nil)
	eachVersion(t, b, 0, probe.ListOffsetsVersion, func(t *testing.T, c *probe.Conn, version int16) {
		const maxTimestamp = -3
		probe.Code(t, "a later version's special time", c.ListOffsets(version, probe.ListOffsetsRequest(topic, maxTimestamp)).ErrorCode, kerr.UnsupportedVersion)
		if version >= 2 {
			request := probe.ListOffsetsRequest(topic, probe.Latest)
			request.IsolationLevel = 2
			probe.Code(t, "an unknown isolation level", c.ListOffsets(version, request).ErrorCode, kerr.InvalidRequest)
		}
	})
}

func TestAnyNegativeLeaderEpochInAFetchMeansNone(t *testing.T) {
	c := start(t, nil).Dial(t)
	request := probe.FetchRequest(c.CreateTopic(1, nil), 0)
	request.Topics[0].Partitions[0].CurrentLeaderEpoch = -2
	probe.Code(t, "Fetch", c.Fetch(probe.FetchVersion, request).ErrorCode, nil)
}

func TestMetadataByTopicIDIsRefusedWithoutHangingUp(t *testing.T) {
	c := start(t, nil).Dial(t)
	id := c.Metadata(c.CreateTopic(1, nil)).TopicID
	request := &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{TopicID: id}}}
	answer := probe.Only(t, probe.Ask[*kmsg.MetadataResponse](c, probe.MetadataVersion, request).Topics)
	probe.Code(t, "Metadata", answer.ErrorCode, kerr.InvalidRequest)
	probe.Equal(t, "id", answer.TopicID, id)
}

func TestNobodyIsToldToWaitForAPartitionThatDoesNotExist(t *testing.T) {
	b := start(t, nil)
	c := b.Dial(t)
	moved := probe.Ask[*kmsg.AlterReplicaLogDirsResponse](c, 2, &kmsg.AlterReplicaLogDirsRequest{Dirs: []kmsg.AlterReplicaLogDirsRequestDir{
		{Dir: b.Cluster.LogDirs(b.ID)[0], Topics: []kmsg.AlterReplicaLogDirsRequestDirTopic{{Topic: c.CreateTopic(1, nil), Partitions: []int32{1}}}},
	}})
	probe.Code(t, "AlterReplicaLogDirs", probe.Only(t, probe.Only(t, moved.Topics).Partitions).ErrorCode, kerr.UnknownTopicOrPartition)
	described := probe.Ask[*kmsg.DescribeProducersResponse](c, 0, &kmsg.DescribeProducersRequest{
		Topics: []kmsg.DescribeProducersRequestTopic{{Topic: "no way", Partitions: []int32{0}}},
	})
	probe.Code(t, "DescribeProducers", probe.Only(t, probe.Only(t, described.Topics).Partitions).ErrorCode, kerr.InvalidTopicException)
}

func TestCompactionLagsThatCrossAreRefused(t *testing.T) {
	c := start(t, nil).Dial(t)
	crossed := probe.NewTopic(1, probe.Settings{"min.compaction.lag.ms": "6", "max.compaction.lag.ms": "5"})
	probe.Code(t, "CreateTopics", c.TryCreate(crossed).ErrorCode, kerr.InvalidConfig)
	topic := c.CreateTopic(1, probe.Settings{"max.compaction.lag.ms": "5"})
	for value, want := range map[string]*kerr.Error{"5": nil, "6": kerr.InvalidConfig} {
		response := probe.Ask[*kmsg.IncrementalAlterConfigsResponse](c, 1, &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
			ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic,
			Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: "min.compaction.lag.ms", Value: &value}},
		}}})
		probe.Code(t, "a least lag of "+value, probe.Only(t, response.Resources).ErrorCode, want)
	}
}

func TestADeniedTopicIsNotSaidToBeInternal(t *testing.T) {
	c := start(t, probe.Settings{"authorizer.class.name": "kafka.security.authorizer.AclAuthorizer", "allow.everyone.if.no.acl.found": "true"}).Dial(t)
	const topic = "__consumer_offsets"
	probe.Ask[*kmsg.CreateACLsResponse](c, 2, &kmsg.CreateACLsRequest{Creations: []kmsg.CreateACLsRequestCreation{{
		ResourceType: kmsg.ACLResourceTypeTopic, ResourceName: topic, ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral,
		Principal: "User:*", Host: "*", Operation: kmsg.ACLOperationAll, PermissionType: kmsg.ACLPermissionTypeDeny,
	}}})
	probe.Eventually(t, "the topic is denied", func() bool { return c.Metadata(topic).ErrorCode == kerr.TopicAuthorizationFailed.Code })
	probe.Equal(t, "internal", c.Metadata(topic).IsInternal, false)
}

func TestAReplicaOnAnotherBrokerIsNotAvailableToMove(t *testing.T) {
	t.Parallel()
	b := probe.Broker{Cluster: brokertest.Start(t, brokertest.Options{Brokers: 2})}
	c := b.Dial(t)
	elsewhere := probe.NewTopic(-1, nil)
	elsewhere.ReplicationFactor, elsewhere.ReplicaAssignment = -1, []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Replicas: []int32{1}}}
	probe.Code(t, "CreateTopics", c.TryCreate(elsewhere).ErrorCode, nil)
	moved := probe.Ask[*kmsg.AlterReplicaLogDirsResponse](c, 2, &kmsg.AlterReplicaLogDirsRequest{Dirs: []kmsg.AlterReplicaLogDirsRequestDir{
		{Dir: b.Cluster.LogDirs(b.ID)[0], Topics: []kmsg.AlterReplicaLogDirsRequestDirTopic{{Topic: elsewhere.Topic, Partitions: []int32{0}}}},
	}})
	probe.Code(t, "AlterReplicaLogDirs", probe.Only(t, probe.Only(t, moved.Topics).Partitions).ErrorCode, kerr.ReplicaNotAvailable)
}

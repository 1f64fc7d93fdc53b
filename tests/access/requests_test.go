package access

import (
	"bytes"
	"math"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/tests/internal/probe"
)

const (
	read            = kmsg.ACLOperationRead
	write           = kmsg.ACLOperationWrite
	create          = kmsg.ACLOperationCreate
	remove          = kmsg.ACLOperationDelete
	alter           = kmsg.ACLOperationAlter
	describe        = kmsg.ACLOperationDescribe
	describeConfigs = kmsg.ACLOperationDescribeConfigs
	alterConfigs    = kmsg.ACLOperationAlterConfigs
	clusterAction   = kmsg.ACLOperationClusterAction

	topic       = kmsg.ACLResourceTypeTopic
	group       = kmsg.ACLResourceTypeGroup
	cluster     = kmsg.ACLResourceTypeCluster
	transaction = kmsg.ACLResourceTypeTransactionalId
)

// attempt is a request that would do something, and what Kafka asks of its sender.
type attempt struct {
	key  kmsg.Key
	name string // tells it from others of its key
	// needs is in the order in which they are checked. instead, if set, does for the last.
	needs   []need
	instead need
	// versions defaults to all that are served.
	versions []int16
	// refusal defaults to the authorization error for the type of resource.
	refusal *kerr.Error
	// hides, if set, is what a list leaves out in place of a refusal.
	hides func(*scene) string
	// changes says that the scene's state shows it if the request gets through.
	changes bool
	// fromBroker requests are let through only in a stale form, which a broker then ignores.
	fromBroker bool
	prepare    func(*scene)
	request    func(sc *scene, version int16) kmsg.Request
}

func from(first, last int16) (versions []int16) {
	for version := first; version <= last; version++ {
		versions = append(versions, version)
	}
	return versions
}

func topicOf(sc *scene) string      { return sc.topic }
func idleGroupOf(sc *scene) string  { return sc.idleGroup }
func transactorOf(sc *scene) string { return sc.transactor.ID }

// openToAll are the APIs that need no ACL.
var openToAll = []kmsg.Key{kmsg.ApiVersions, kmsg.SASLHandshake, kmsg.SASLAuthenticate, kmsg.DescribeCluster}

var logAttempts = []attempt{
	{key: kmsg.Produce, needs: []need{{write, topic}}, changes: true, request: func(sc *scene, version int16) kmsg.Request {
		return probe.ProduceRequest(probe.AcksAll, sc.topic, probe.Encode(int8(min(max(version-1, 0), 2)), probe.Uncompressed, probe.Values("a")))
	}},
	{key: kmsg.Produce, name: "in a transaction", needs: []need{{write, transaction}, {write, topic}}, versions: from(3, 9), changes: true,
		request: func(sc *scene, _ int16) kmsg.Request {
			return sc.nextBatch()
		}},
	{key: kmsg.Fetch, needs: []need{{read, topic}}, request: func(sc *scene, _ int16) kmsg.Request { return probe.FetchRequest(sc.topic, 0) }},
	{key: kmsg.Fetch, name: "as a debugging replica", needs: []need{{read, topic}}, request: func(sc *scene, _ int16) kmsg.Request {
		request := probe.FetchRequest(sc.topic, 0)
		request.ReplicaID = -2
		return request
	}},
	{key: kmsg.Fetch, name: "with a replica id", needs: []need{{clusterAction, cluster}}, refusal: kerr.TopicAuthorizationFailed,
		request: func(sc *scene, _ int16) kmsg.Request {
			request := probe.FetchRequest(sc.topic, 0)
			request.ReplicaID = 7
			return request
		}},
	{key: kmsg.Fetch, name: "as a follower", needs: []need{{clusterAction, cluster}}, versions: []int16{15}, refusal: kerr.TopicAuthorizationFailed,
		request: func(sc *scene, _ int16) kmsg.Request {
			request := probe.FetchRequest(sc.topic, 0)
			request.ReplicaState.ID, request.Topics[0].TopicID = 7, sc.topicID
			return request
		}},
	{key: kmsg.ListOffsets, needs: []need{{describe, topic}}, request: func(sc *scene, _ int16) kmsg.Request {
		return probe.ListOffsetsRequest(sc.topic, probe.Latest)
	}},
	{key: kmsg.OffsetForLeaderEpoch, needs: []need{{describe, topic}}, instead: need{clusterAction, cluster}, request: func(sc *scene, _ int16) kmsg.Request {
		return &kmsg.OffsetForLeaderEpochRequest{ReplicaID: -1, Topics: []kmsg.OffsetForLeaderEpochRequestTopic{
			{Topic: sc.topic, Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{{CurrentLeaderEpoch: -1}}},
		}}
	}},
	{key: kmsg.DescribeProducers, needs: []need{{read, topic}}, request: func(sc *scene, _ int16) kmsg.Request {
		return &kmsg.DescribeProducersRequest{Topics: []kmsg.DescribeProducersRequestTopic{{Topic: sc.topic, Partitions: []int32{0}}}}
	}},
	{key: kmsg.DeleteRecords, needs: []need{{remove, topic}}, changes: true, request: func(sc *scene, _ int16) kmsg.Request {
		return &kmsg.DeleteRecordsRequest{TimeoutMillis: probe.TimeoutMillis, Topics: []kmsg.DeleteRecordsRequestTopic{
			{Topic: sc.topic, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Offset: 1}}},
		}}
	}},
}

var topicAttempts = []attempt{
	{key: kmsg.Metadata, needs: []need{{describe, topic}}, request: func(sc *scene, _ int16) kmsg.Request { return probe.MetadataRequest(sc.topic) }},
	{key: kmsg.Metadata, name: "of all topics", needs: []need{{describe, topic}}, hides: topicOf,
		request: func(*scene, int16) kmsg.Request { return probe.MetadataRequest() }},
	{key: kmsg.Metadata, name: "that creates", needs: []need{{describe, topic}, {create, topic}}, instead: need{create, cluster}, changes: true,
		request: func(sc *scene, _ int16) kmsg.Request {
			request := probe.MetadataRequest(sc.absent)
			request.AllowAutoTopicCreation = true
			return request
		}},
	{key: kmsg.CreateTopics, needs: []need{{create, topic}}, instead: need{create, cluster}, changes: true, request: func(sc *scene, _ int16) kmsg.Request {
		return probe.CreateTopicsRequest(kmsg.CreateTopicsRequestTopic{Topic: sc.absent, NumPartitions: 1, ReplicationFactor: 1})
	}},
	{key: kmsg.CreatePartitions, needs: []need{{alter, topic}}, changes: true, request: func(sc *scene, _ int16) kmsg.Request {
		return &kmsg.CreatePartitionsRequest{TimeoutMillis: probe.TimeoutMillis, Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: sc.topic, Count: 2}}}
	}},
	{key: kmsg.DeleteTopics, needs: []need{{remove, topic}}, changes: true, request: func(sc *scene, _ int16) kmsg.Request {
		return &kmsg.DeleteTopicsRequest{TimeoutMillis: probe.TimeoutMillis, TopicNames: []string{sc.topic}, Topics: []kmsg.DeleteTopicsRequestTopic{{Topic: &sc.topic}}}
	}},
	{key: kmsg.DeleteTopics, name: "by id", needs: []need{{describe, topic}, {remove, topic}}, versions: []int16{6}, changes: true,
		request: func(sc *scene, _ int16) kmsg.Request {
			return &kmsg.DeleteTopicsRequest{TimeoutMillis: probe.TimeoutMillis, Topics: []kmsg.DeleteTopicsRequestTopic{{TopicID: sc.topicID}}}
		}},
}

func configAttempts(name string, kind kmsg.ConfigResourceType, on kmsg.ACLResourceType, resource func(*scene) string, setting string) []attempt {
	// The settings of all brokers outlast a scene, so each change needs a new value.
	value := func() *string { return new(strconv.FormatInt(time.Now().UnixMicro(), 10)) }
	return []attempt{
		{key: kmsg.DescribeConfigs, name: name, needs: []need{{describeConfigs, on}}, request: func(sc *scene, _ int16) kmsg.Request {
			return probe.DescribeConfigsRequest(kind, resource(sc))
		}},
		{key: kmsg.AlterConfigs, name: name, needs: []need{{alterConfigs, on}}, changes: true, request: func(sc *scene, _ int16) kmsg.Request {
			return &kmsg.AlterConfigsRequest{Resources: []kmsg.AlterConfigsRequestResource{
				{ResourceType: kind, ResourceName: resource(sc), Configs: []kmsg.AlterConfigsRequestResourceConfig{{Name: setting, Value: value()}}},
			}}
		}},
		{key: kmsg.IncrementalAlterConfigs, name: name, needs: []need{{alterConfigs, on}}, changes: true, request: func(sc *scene, _ int16) kmsg.Request {
			return &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{
				{ResourceType: kind, ResourceName: resource(sc), Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: setting, Value: value()}}},
			}}
		}},
	}
}

var groupAttempts = []attempt{
	{key: kmsg.FindCoordinator, name: "of a group", needs: []need{{describe, group}}, request: func(sc *scene, _ int16) kmsg.Request {
		return &kmsg.FindCoordinatorRequest{CoordinatorKey: sc.group}
	}},
	{key: kmsg.JoinGroup, needs: []need{{read, group}}, changes: true, request: func(sc *scene, _ int16) kmsg.Request { return &sc.member.Join }},
	{key: kmsg.SyncGroup, needs: []need{{read, group}}, request: func(sc *scene, _ int16) kmsg.Request { return sc.member.SyncRequest() }},
	{key: kmsg.Heartbeat, needs: []need{{read, group}}, request: func(sc *scene, _ int16) kmsg.Request {
		return &kmsg.HeartbeatRequest{Group: sc.group, Generation: sc.member.Generation, MemberID: sc.member.Join.MemberID}
	}},
	{key: kmsg.LeaveGroup, needs: []need{{read, group}}, changes: true, request: func(sc *scene, _ int16) kmsg.Request {
		return &kmsg.LeaveGroupRequest{Group: sc.group, MemberID: sc.member.Join.MemberID, Members: []kmsg.LeaveGroupRequestMember{{MemberID: sc.member.Join.MemberID}}}
	}},
	{key: kmsg.OffsetCommit, needs: []need{{read, group}, {read, topic}}, changes: true, request: func(sc *scene, _ int16) kmsg.Request {
		return probe.CommitRequest(sc.idleGroup, sc.topic, 2)
	}},
	{key: kmsg.OffsetFetch, needs: []need{{describe, group}, {describe, topic}}, request: func(sc *scene, _ int16) kmsg.Request {
		return probe.OffsetFetchRequest(sc.idleGroup, sc.topic, 0)
	}},
	{key: kmsg.OffsetFetch, name: "of all topics", needs: []need{{describe, group}, {describe, topic}}, versions: from(2, 7), hides: topicOf,
		request: func(sc *scene, _ int16) kmsg.Request { return &kmsg.OffsetFetchRequest{Group: sc.idleGroup} }},
	{key: kmsg.OffsetDelete, needs: []need{{remove, group}, {read, topic}}, changes: true, request: func(sc *scene, _ int16) kmsg.Request {
		return &kmsg.OffsetDeleteRequest{Group: sc.idleGroup, Topics: []kmsg.OffsetDeleteRequestTopic{{Topic: sc.topic, Partitions: []kmsg.OffsetDeleteRequestTopicPartition{{}}}}}
	}},
	{key: kmsg.DescribeGroups, needs: []need{{describe, group}}, request: func(sc *scene, _ int16) kmsg.Request {
		return &kmsg.DescribeGroupsRequest{Groups: []string{sc.group}}
	}},
	{key: kmsg.ListGroups, needs: []need{{describe, group}}, instead: need{describe, cluster}, hides: idleGroupOf,
		request: func(*scene, int16) kmsg.Request { return &kmsg.ListGroupsRequest{} }},
	{key: kmsg.DeleteGroups, needs: []need{{remove, group}}, changes: true, request: func(sc *scene, _ int16) kmsg.Request {
		return &kmsg.DeleteGroupsRequest{Groups: []string{sc.idleGroup}}
	}},
}

// nextBatch is the same each time, so that refused ones leave no gap in the sequence.
func (sc *scene) nextBatch() *kmsg.ProduceRequest {
	if sc.batch == nil {
		sc.batch = sc.transactor.NextBatch(sc.topic, "a")
	}
	return sc.batch
}

func (sc *scene) addOffsets() *kmsg.AddOffsetsToTxnRequest {
	x := sc.transactor
	return &kmsg.AddOffsetsToTxnRequest{TransactionalID: x.ID, ProducerID: x.ProducerID, ProducerEpoch: x.Epoch, Group: sc.idleGroup}
}

func commitFirst(sc *scene) { sc.transactor.Commit() }

var transactionAttempts = []attempt{
	{key: kmsg.FindCoordinator, name: "of a transaction", needs: []need{{describe, transaction}}, versions: from(1, 3), request: func(sc *scene, _ int16) kmsg.Request {
		return &kmsg.FindCoordinatorRequest{CoordinatorKey: sc.transactor.ID, CoordinatorType: 1}
	}},
	{key: kmsg.InitProducerID, name: "without a transactional id", needs: []need{{write, topic}}, instead: need{kmsg.ACLOperationIdempotentWrite, cluster},
		refusal: kerr.ClusterAuthorizationFailed, request: func(*scene, int16) kmsg.Request { return kmsg.NewPtrInitProducerIDRequest() }},
	{key: kmsg.InitProducerID, needs: []need{{write, transaction}}, changes: true, prepare: commitFirst, request: func(sc *scene, _ int16) kmsg.Request {
		return &kmsg.InitProducerIDRequest{TransactionalID: &sc.transactor.ID, TransactionTimeoutMillis: probe.TimeoutMillis, ProducerID: -1, ProducerEpoch: -1}
	}},
	{key: kmsg.AddPartitionsToTxn, needs: []need{{write, transaction}, {write, topic}}, changes: true, prepare: commitFirst, request: func(sc *scene, _ int16) kmsg.Request {
		x := sc.transactor
		return &kmsg.AddPartitionsToTxnRequest{TransactionalID: x.ID, ProducerID: x.ProducerID, ProducerEpoch: x.Epoch,
			Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: sc.topic, Partitions: []int32{0}}}}
	}},
	{key: kmsg.AddPartitionsToTxn, name: "from a leader", needs: []need{{clusterAction, cluster}}, versions: []int16{4}, request: func(sc *scene, _ int16) kmsg.Request {
		x := sc.transactor
		return &kmsg.AddPartitionsToTxnRequest{Transactions: []kmsg.AddPartitionsToTxnRequestTransaction{{
			TransactionalID: x.ID, ProducerID: x.ProducerID, ProducerEpoch: x.Epoch, VerifyOnly: true,
			Topics: []kmsg.AddPartitionsToTxnRequestTransactionTopic{{Topic: sc.topic, Partitions: []int32{0}}},
		}}}
	}},
	{key: kmsg.AddOffsetsToTxn, needs: []need{{write, transaction}, {read, group}}, changes: true, prepare: commitFirst,
		request: func(sc *scene, _ int16) kmsg.Request { return sc.addOffsets() }},
	{key: kmsg.TxnOffsetCommit, needs: []need{{write, transaction}, {read, group}, {read, topic}}, changes: true,
		prepare: func(sc *scene) {
			probe.Code(sc.t, "AddOffsetsToTxn", probe.Ask[*kmsg.AddOffsetsToTxnResponse](sc.admin, 3, sc.addOffsets()).ErrorCode, nil)
		},
		request: func(sc *scene, _ int16) kmsg.Request {
			x := sc.transactor
			return &kmsg.TxnOffsetCommitRequest{TransactionalID: x.ID, ProducerID: x.ProducerID, ProducerEpoch: x.Epoch, Group: sc.idleGroup, Generation: -1,
				Topics: []kmsg.TxnOffsetCommitRequestTopic{{Topic: sc.topic, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: 2, LeaderEpoch: -1}}}}}
		}},
	{key: kmsg.EndTxn, needs: []need{{write, transaction}}, changes: true, request: func(sc *scene, _ int16) kmsg.Request { return sc.transactor.EndRequest(false) }},
	{key: kmsg.DescribeTransactions, needs: []need{{describe, transaction}, {describe, topic}}, hides: topicOf,
		request: func(sc *scene, _ int16) kmsg.Request {
			return &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{sc.transactor.ID}}
		}},
	{key: kmsg.ListTransactions, needs: []need{{describe, transaction}}, hides: transactorOf,
		request: func(*scene, int16) kmsg.Request { return kmsg.NewPtrListTransactionsRequest() }},
	{key: kmsg.WriteTxnMarkers, needs: []need{{clusterAction, cluster}}, instead: need{alter, cluster}, changes: true, request: func(sc *scene, _ int16) kmsg.Request {
		return &kmsg.WriteTxnMarkersRequest{Markers: []kmsg.WriteTxnMarkersRequestMarker{{
			ProducerID: sc.transactor.ProducerID, ProducerEpoch: sc.transactor.Epoch,
			Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: sc.topic, Partitions: []int32{0}}},
		}}}
	}},
}

func (sc *scene) createACL(int16) kmsg.Request {
	return &kmsg.CreateACLsRequest{Creations: []kmsg.CreateACLsRequestCreation{newACL("User:"+sc.user(), need{read, topic}, sc.topic, kmsg.ACLPermissionTypeAllow)}}
}

func (sc *scene) setQuota(int16) kmsg.Request {
	return &kmsg.AlterClientQuotasRequest{Entries: []kmsg.AlterClientQuotasRequestEntry{{
		Entity: []kmsg.AlterClientQuotasRequestEntryEntity{{Type: "user", Name: new(sc.user())}},
		Ops:    []kmsg.AlterClientQuotasRequestEntryOp{{Key: "producer_byte_rate", Value: 1000}},
	}}}
}

func (sc *scene) setCredential(int16) kmsg.Request {
	return &kmsg.AlterUserSCRAMCredentialsRequest{Upsertions: []kmsg.AlterUserSCRAMCredentialsRequestUpsertion{
		{Name: sc.user(), Mechanism: 1, Iterations: 4096, Salt: []byte("salt"), SaltedPassword: bytes.Repeat([]byte{1}, 32)},
	}}
}

func asAdmin(request func(*scene, int16) kmsg.Request) func(*scene) {
	return func(sc *scene) {
		before := sc.state()
		probe.Equal(sc.t, "errors", errorCodes(sc.admin.Receive(sc.admin.Send(0, request(sc, 0)))), nil)
		probe.Eventually(sc.t, "the change shows", func() bool { return sc.state() != before })
	}
}

var clusterAttempts = []attempt{
	{key: kmsg.DescribeLogDirs, needs: []need{{describe, cluster}}, hides: topicOf, request: func(*scene, int16) kmsg.Request { return &kmsg.DescribeLogDirsRequest{} }},
	{key: kmsg.AlterReplicaLogDirs, needs: []need{{alter, cluster}}, request: func(sc *scene, _ int16) kmsg.Request {
		dir := probe.Only(sc.t, probe.Ask[*kmsg.DescribeLogDirsResponse](sc.admin, 1, &kmsg.DescribeLogDirsRequest{}).Dirs).Dir
		return &kmsg.AlterReplicaLogDirsRequest{Dirs: []kmsg.AlterReplicaLogDirsRequestDir{
			{Dir: dir, Topics: []kmsg.AlterReplicaLogDirsRequestDirTopic{{Topic: sc.topic, Partitions: []int32{0}}}},
		}}
	}},
	{key: kmsg.ElectLeaders, needs: []need{{alter, cluster}}, request: func(sc *scene, _ int16) kmsg.Request {
		return &kmsg.ElectLeadersRequest{TimeoutMillis: probe.TimeoutMillis, Topics: []kmsg.ElectLeadersRequestTopic{{Topic: sc.topic, Partitions: []int32{0}}}}
	}},
	{key: kmsg.AlterPartitionAssignments, needs: []need{{alter, cluster}}, request: func(sc *scene, _ int16) kmsg.Request {
		return &kmsg.AlterPartitionAssignmentsRequest{TimeoutMillis: probe.TimeoutMillis, Topics: []kmsg.AlterPartitionAssignmentsRequestTopic{
			{Topic: sc.topic, Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Replicas: []int32{0}}}},
		}}
	}},
	{key: kmsg.ListPartitionReassignments, needs: []need{{describe, cluster}}, request: func(*scene, int16) kmsg.Request { return kmsg.NewPtrListPartitionReassignmentsRequest() }},
	{key: kmsg.DescribeACLs, needs: []need{{describe, cluster}}, prepare: asAdmin((*scene).createACL), request: func(*scene, int16) kmsg.Request { return describeACLsOf(nil) }},
	{key: kmsg.CreateACLs, needs: []need{{alter, cluster}}, changes: true, request: (*scene).createACL},
	{key: kmsg.DeleteACLs, needs: []need{{alter, cluster}}, changes: true, prepare: asAdmin((*scene).createACL), request: func(sc *scene, _ int16) kmsg.Request {
		return &kmsg.DeleteACLsRequest{Filters: []kmsg.DeleteACLsRequestFilter{anyACLOf(new("User:" + sc.user()))}}
	}},
	{key: kmsg.DescribeClientQuotas, needs: []need{{describeConfigs, cluster}}, prepare: asAdmin((*scene).setQuota),
		request: func(*scene, int16) kmsg.Request { return &kmsg.DescribeClientQuotasRequest{} }},
	{key: kmsg.AlterClientQuotas, needs: []need{{alterConfigs, cluster}}, changes: true, request: (*scene).setQuota},
	{key: kmsg.DescribeUserSCRAMCredentials, needs: []need{{describe, cluster}}, prepare: asAdmin((*scene).setCredential),
		request: func(*scene, int16) kmsg.Request {
			// Empty means all. Kafka does not answer at all when it refuses a null list.
			return &kmsg.DescribeUserSCRAMCredentialsRequest{Users: []kmsg.DescribeUserSCRAMCredentialsRequestUser{}}
		}},
	{key: kmsg.AlterUserSCRAMCredentials, needs: []need{{alter, cluster}}, changes: true, request: (*scene).setCredential},
}

// A broker that took one of these would go on to ignore its real controller.
var controllerAttempts = []attempt{
	{key: kmsg.LeaderAndISR, needs: []need{{clusterAction, cluster}}, fromBroker: true, request: func(sc *scene, _ int16) kmsg.Request {
		return &kmsg.LeaderAndISRRequest{ControllerEpoch: math.MaxInt32, BrokerEpoch: math.MaxInt64, TopicStates: []kmsg.LeaderAndISRRequestTopicState{{
			Topic: sc.topic, TopicID: sc.topicID,
			PartitionStates: []kmsg.LeaderAndISRRequestTopicPartition{{Leader: 7, LeaderEpoch: 9, ISR: []int32{7}, Replicas: []int32{0, 7}}},
		}}}
	}},
	{key: kmsg.StopReplica, needs: []need{{clusterAction, cluster}}, fromBroker: true, request: func(sc *scene, _ int16) kmsg.Request {
		return &kmsg.StopReplicaRequest{ControllerEpoch: math.MaxInt32, BrokerEpoch: math.MaxInt64, Topics: []kmsg.StopReplicaRequestTopic{
			{Topic: sc.topic, PartitionStates: []kmsg.StopReplicaRequestTopicPartitionState{{LeaderEpoch: 9, Delete: true}}},
		}}
	}},
	{key: kmsg.UpdateMetadata, needs: []need{{clusterAction, cluster}}, fromBroker: true, request: func(*scene, int16) kmsg.Request {
		return &kmsg.UpdateMetadataRequest{ControllerEpoch: math.MaxInt32, BrokerEpoch: math.MaxInt64}
	}},
	{key: kmsg.ControlledShutdown, needs: []need{{clusterAction, cluster}}, fromBroker: true, request: func(*scene, int16) kmsg.Request {
		return &kmsg.ControlledShutdownRequest{BrokerEpoch: math.MaxInt64}
	}},
}

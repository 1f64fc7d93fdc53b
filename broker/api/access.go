package api

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/broker/group"
	"gregor/broker/security/acl"
	"gregor/protocol"
)

const (
	read            = kmsg.ACLOperationRead
	writeTo         = kmsg.ACLOperationWrite
	create          = kmsg.ACLOperationCreate
	remove          = kmsg.ACLOperationDelete
	alter           = kmsg.ACLOperationAlter
	describe        = kmsg.ACLOperationDescribe
	describeConfigs = kmsg.ACLOperationDescribeConfigs
	alterConfigs    = kmsg.ACLOperationAlterConfigs
	clusterAction   = kmsg.ACLOperationClusterAction
	idempotentWrite = kmsg.ACLOperationIdempotentWrite
)

// rule is the operations that a request needs. It may use no resource of a type for which none is given.
type rule struct {
	// cluster is needed for the request as a whole, and is checked before its handler runs.
	cluster kmsg.ACLOperation
	// topic, group and transaction are needed on each one that the request names or lists.
	topic, group, transaction kmsg.ACLOperation
	// broker is needed on the cluster, for a broker's settings.
	broker kmsg.ACLOperation
	// instead, on the cluster, does for all of the above.
	instead kmsg.ACLOperation
}

// rules is the one table of who may ask what, and follows Kafka 3.9. An API that it lacks is served to nobody.
var rules = [kmsg.MaxKey + 1]*rule{
	kmsg.ApiVersions:      {},
	kmsg.SASLHandshake:    {},
	kmsg.SASLAuthenticate: {},
	kmsg.DescribeCluster:  {},

	kmsg.Produce:              {topic: writeTo, transaction: writeTo},
	kmsg.Fetch:                {topic: read},
	kmsg.ListOffsets:          {topic: describe},
	kmsg.OffsetForLeaderEpoch: {topic: describe, instead: clusterAction},
	kmsg.Metadata:             {topic: describe},
	kmsg.DescribeProducers:    {topic: read},
	kmsg.DeleteRecords:        {topic: remove},
	kmsg.CreateTopics:         {topic: create, instead: create},
	kmsg.CreatePartitions:     {topic: alter},
	kmsg.DeleteTopics:         {topic: remove},

	kmsg.DescribeConfigs:         {topic: describeConfigs, broker: describeConfigs},
	kmsg.AlterConfigs:            {topic: alterConfigs, broker: alterConfigs},
	kmsg.IncrementalAlterConfigs: {topic: alterConfigs, broker: alterConfigs},

	kmsg.FindCoordinator: {group: describe, transaction: describe},
	kmsg.JoinGroup:       {group: read},
	kmsg.SyncGroup:       {group: read},
	kmsg.Heartbeat:       {group: read},
	kmsg.LeaveGroup:      {group: read},
	kmsg.OffsetCommit:    {group: read, topic: read},
	kmsg.OffsetFetch:     {group: describe, topic: describe},
	kmsg.OffsetDelete:    {group: remove, topic: read},
	kmsg.DescribeGroups:  {group: describe},
	kmsg.ListGroups:      {group: describe, instead: describe},
	kmsg.DeleteGroups:    {group: remove},

	kmsg.InitProducerID:       {transaction: writeTo},
	kmsg.AddPartitionsToTxn:   {transaction: writeTo, topic: writeTo},
	kmsg.AddOffsetsToTxn:      {transaction: writeTo, group: read},
	kmsg.TxnOffsetCommit:      {transaction: writeTo, group: read, topic: read},
	kmsg.EndTxn:               {transaction: writeTo},
	kmsg.DescribeTransactions: {transaction: describe},
	kmsg.ListTransactions:     {transaction: describe},

	kmsg.DescribeLogDirs:              {cluster: describe},
	kmsg.AlterReplicaLogDirs:          {cluster: alter},
	kmsg.ElectLeaders:                 {cluster: alter},
	kmsg.AlterPartitionAssignments:    {cluster: alter},
	kmsg.ListPartitionReassignments:   {cluster: describe},
	kmsg.DescribeACLs:                 {cluster: describe},
	kmsg.CreateACLs:                   {cluster: alter},
	kmsg.DeleteACLs:                   {cluster: alter},
	kmsg.DescribeClientQuotas:         {cluster: describeConfigs},
	kmsg.AlterClientQuotas:            {cluster: alterConfigs},
	kmsg.DescribeUserSCRAMCredentials: {cluster: describe},
	kmsg.AlterUserSCRAMCredentials:    {cluster: alter},

	kmsg.LeaderAndISR:       &brokersOnly,
	kmsg.StopReplica:        &brokersOnly,
	kmsg.UpdateMetadata:     &brokersOnly,
	kmsg.ControlledShutdown: &brokersOnly,
	kmsg.WriteTxnMarkers:    {cluster: clusterAction, instead: alter}, // with which an operator aborts a stuck transaction
}

// brokersOnly is also the rule for the versions of Fetch and AddPartitionsToTxn that only brokers send.
var brokersOnly = rule{cluster: clusterAction}

// findRule sets the rule that the checks below apply.
func (s *session) findRule(request protocol.Request) error {
	if s.rule = rules[request.API.Key]; s.rule == nil {
		return fmt.Errorf("nobody may send %v", request)
	}
	if request.API.IsBrokerVersion(request.Version) {
		s.rule = &brokersOnly
	}
	return nil
}

// checkCluster returns the refusal of the request as a whole, if there is one.
func (s *session) checkCluster() error {
	if s.rule.cluster == kmsg.ACLOperationUnknown {
		return nil
	}
	if s.rule.cluster == clusterAction && s.mayOnCluster(clusterAction) {
		s.conn.TrustAsBroker()
	}
	return s.check(s.rule, s.rule.cluster, kmsg.ACLResourceTypeCluster, acl.ClusterName, protocol.ClusterAuthorizationFailed)
}

func (s *session) checkConfigs(of resource) error {
	if of.kind == kmsg.ConfigResourceTypeTopic {
		return s.checkTopic(of.name)
	}
	return s.check(s.rule, s.rule.broker, kmsg.ACLResourceTypeCluster, acl.ClusterName, protocol.ClusterAuthorizationFailed)
}

// checkTopic gives the same answer whether or not the topic exists, as do the checks that follow.
func (s *session) checkTopic(name string) error { return s.checkTopicBy(s.rule, name) }

func (s *session) checkTopicBy(r *rule, name string) error {
	return s.check(r, r.topic, kmsg.ACLResourceTypeTopic, name, protocol.TopicAuthorizationFailed)
}

func (s *session) checkGroup(id string) error {
	return s.check(s.rule, s.rule.group, kmsg.ACLResourceTypeGroup, id, protocol.GroupAuthorizationFailed)
}

func (s *session) checkTransactionalID(id string) error {
	return s.check(s.rule, s.rule.transaction, kmsg.ACLResourceTypeTransactionalId, id, protocol.TransactionalIDAuthorizationFailed)
}

// checkCommit sets Err in the offsets of topics that the client may not use.
func (s *session) checkCommit(id string, offsets []group.Offset) error {
	if err := s.checkGroup(id); err != nil {
		return err
	}
	for topic, offsets := range topicRuns(offsets) {
		denial := s.checkTopic(topic)
		for i := range offsets {
			offsets[i].Err = denial
		}
	}
	return nil
}

// checkFetch is for the versions that clients send. As in Kafka, one that gives a replica id has to be a broker.
func (s *session) checkFetch(topic string) error {
	if s.fetch.request.ReplicaID < 0 {
		return s.checkTopic(topic)
	}
	return s.check(&brokersOnly, clusterAction, kmsg.ACLResourceTypeCluster, acl.ClusterName, protocol.TopicAuthorizationFailed)
}

// checkIdempotence is for a producer without a transactional id.
func (s *session) checkIdempotence() error {
	if s.Authorizer.AllowsAny(s.client, writeTo, kmsg.ACLResourceTypeTopic) {
		return nil
	}
	return s.check(s.rule, idempotentWrite, kmsg.ACLResourceTypeCluster, acl.ClusterName, protocol.ClusterAuthorizationFailed)
}

func (s *session) check(r *rule, operation kmsg.ACLOperation, kind kmsg.ACLResourceType, name string, refusal protocol.Code) error {
	if operation != kmsg.ACLOperationUnknown && (s.mayOnCluster(r.instead) || s.Authorizer.Authorize(s.client, operation, kind, name)) {
		return nil
	}
	return refusal
}

// shows reports whether a list may include a resource. Leaving one out is not a denial for the log.
func (s *session) shows(kind kmsg.ACLResourceType, name string) bool {
	return s.mayOnCluster(s.rule.instead) || s.may(describe, kind, name)
}

func (s *session) mayOnCluster(operation kmsg.ACLOperation) bool {
	return operation != kmsg.ACLOperationUnknown && s.may(operation, kmsg.ACLResourceTypeCluster, acl.ClusterName)
}

func (s *session) may(operation kmsg.ACLOperation, kind kmsg.ACLResourceType, name string) bool {
	return s.Authorizer.Allows(s.client, operation, kind, name)
}

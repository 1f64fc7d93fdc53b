package access

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/tests/internal/probe"
)

func TestADeniedTopicSpoilsNothingElseInItsRequest(t *testing.T) {
	t.Parallel()
	mixAllowedAndDenied(t, startGregor(t))
}

func mixAllowedAndDenied(t *testing.T, s site) {
	sc := s.newScene(t, attempt{})
	own := sc.admin.CreateTopic(1, nil)
	sc.admin.AwaitLeader(own)
	sc.setACLs([]need{{kmsg.ACLOperationAll, group}, {kmsg.ACLOperationAll, transaction}}, nil)
	grant := &kmsg.CreateACLsRequest{Creations: []kmsg.CreateACLsRequestCreation{
		newACL("User:"+guest, need{read, topic}, own, kmsg.ACLPermissionTypeAllow), newACL("User:"+guest, need{write, topic}, own, kmsg.ACLPermissionTypeAllow),
		newACL("User:"+guest, need{create, topic}, own+"-new", kmsg.ACLPermissionTypeAllow),
	}}
	probe.Equal(t, "errors", errorCodes(sc.admin.Receive(sc.admin.Send(2, grant))), nil)
	c, denied := s.login(t, guest), kerr.TopicAuthorizationFailed.Code
	// A topic that is denied looks the same whether or not it exists.
	names, want := []string{sc.topic, own, sc.absent}, map[string]int16{sc.topic: denied, own: 0, sc.absent: denied}
	got := map[string]int16{}
	expect := func(what string) {
		t.Helper()
		probe.Equal(t, what, got, want)
		clear(got)
	}

	produce, fetch, commit := probe.ProduceRequest(1, own), probe.FetchRequest(own), probe.CommitRequest(sc.idleGroup, own)
	produce.Topics, fetch.Topics, commit.Topics = nil, nil, nil
	offsets, deletion := kmsg.OffsetFetchRequest{Group: sc.idleGroup}, kmsg.OffsetDeleteRequest{Group: sc.idleGroup}
	for _, name := range names {
		produce.Topics = append(produce.Topics, probe.ProduceRequest(1, name, probe.Encode(2, probe.Uncompressed, probe.Values("mine"))).Topics...)
		fetch.Topics = append(fetch.Topics, probe.FetchRequest(name, 0).Topics...)
		commit.Topics = append(commit.Topics, probe.CommitRequest("", name, 7).Topics...)
		offsets.Topics = append(offsets.Topics, kmsg.OffsetFetchRequestTopic{Topic: name, Partitions: []int32{0}})
		deletion.Topics = append(deletion.Topics, kmsg.OffsetDeleteRequestTopic{Topic: name, Partitions: []kmsg.OffsetDeleteRequestTopicPartition{{}}})
	}
	for _, answer := range probe.Ask[*kmsg.ProduceResponse](c, probe.ProduceVersion, produce).Topics {
		got[answer.Topic] = answer.Partitions[0].ErrorCode
	}
	expect("Produce")
	fetch.SessionEpoch = 0
	fetched := probe.Ask[*kmsg.FetchResponse](c, probe.FetchVersion, fetch)
	for _, answer := range fetched.Topics {
		got[answer.Topic] = answer.Partitions[0].ErrorCode
		probe.Equal(t, "records of "+answer.Topic, bytes.Contains(answer.Partitions[0].RecordBatches, []byte("mine")), answer.Topic == own)
	}
	expect("Fetch")
	for _, answer := range probe.Ask[*kmsg.OffsetCommitResponse](c, probe.OffsetCommitVersion, commit).Topics {
		got[answer.Topic] = answer.Partitions[0].ErrorCode
	}
	expect("OffsetCommit")
	probe.Equal(t, "offsets", sc.admin.Committed(sc.idleGroup), map[string][]int64{sc.topic: {1}, own: {7}})
	for _, answer := range probe.Ask[*kmsg.OffsetFetchResponse](c, probe.OffsetFetchVersion, &offsets).Topics {
		got[answer.Topic] = answer.Partitions[0].ErrorCode
		probe.Equal(t, "an offset for "+answer.Topic, answer.Partitions[0].Offset >= 0, answer.Topic == own)
	}
	expect("OffsetFetch")
	for _, answer := range probe.Ask[*kmsg.OffsetDeleteResponse](c, 0, &deletion).Topics {
		got[answer.Topic] = answer.Partitions[0].ErrorCode
	}
	expect("OffsetDelete")
	probe.Equal(t, "offsets", sc.admin.Committed(sc.idleGroup), map[string][]int64{sc.topic: {1}})

	metadata := probe.MetadataRequest(names...)
	metadata.IncludeTopicAuthorizedOperations, metadata.IncludeClusterAuthorizedOperations = true, true
	described := probe.Ask[*kmsg.MetadataResponse](c, 10, metadata)
	probe.Equal(t, "operations on the cluster", described.AuthorizedOperations, 0)
	for _, answer := range described.Topics {
		if got[*answer.Topic] = answer.ErrorCode; *answer.Topic == own {
			probe.Equal(t, "operations on "+own, answer.AuthorizedOperations, 1<<read|1<<write|1<<describe)
		}
	}
	expect("Metadata")

	// A transaction takes all of its partitions or none.
	x := c.NewTransactor("guest-"+own, probe.TimeoutMillis)
	probe.Equal(t, "AddPartitionsToTxn", slices.Sorted(slices.Values(x.TryAdd(probe.TransactionVersion, names...))), []int16{denied, denied, kerr.OperationNotAttempted.Code})

	created := c.TryCreate(kmsg.CreateTopicsRequestTopic{Topic: own + "-new", NumPartitions: 1, ReplicationFactor: 1})
	probe.Equal(t, "a new topic whose settings may not be described", fmt.Sprint(created.ErrorCode, created.ConfigErrorCode, len(created.Configs)), fmt.Sprint(0, denied, 0))

	// A fetch session keeps nothing of what its user may no longer read.
	sc.setACLs(nil, nil)
	sc.admin.Produce(own, probe.Values(confidential))
	fetch.SessionID, fetch.SessionEpoch, fetch.Topics = fetched.SessionID, 1, nil
	again := probe.Ask[*kmsg.FetchResponse](c, probe.FetchVersion, fetch)
	probe.Equal(t, "errors in the session", errorCodes(again), []error{kerr.TopicAuthorizationFailed})
	probe.Equal(t, "records in the session", bytes.Contains(again.AppendTo(nil), []byte(confidential)), false)
}

func TestATransactionalBatchCannotLeaveOutItsTransactionalID(t *testing.T) {
	t.Parallel()
	s := startGregor(t)
	sc := s.newScene(t, attempt{})
	sc.setACLs([]need{{write, topic}}, nil)
	request := sc.nextBatch()
	request.TransactionID = nil
	probe.Code(t, "Produce", s.login(t, guest).ProduceCode(request), kerr.TransactionalIDAuthorizationFailed)
}

package groups

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/tests/internal/probe"
)

const txnOffsetCommitVersion = 3

var oneTransactionLog = probe.Settings{"transaction.state.log.num.partitions": "1"}

// txnCommit is a commit for partition 0 that names no member.
func (s *solo) txnCommit(x *probe.Transactor, offset int64) *kmsg.TxnOffsetCommitRequest {
	return &kmsg.TxnOffsetCommitRequest{
		TransactionalID: x.ID, Group: s.group, ProducerID: x.ProducerID, ProducerEpoch: x.Epoch, Generation: -1,
		Topics: []kmsg.TxnOffsetCommitRequestTopic{{Topic: s.topic, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: offset, LeaderEpoch: -1}}}},
	}
}

func (s *solo) sendTxnCommit(version int16, request *kmsg.TxnOffsetCommitRequest) int16 {
	return probe.Only(s.t, probe.Only(s.t, probe.Ask[*kmsg.TxnOffsetCommitResponse](s.Conn, version, request).Topics).Partitions).ErrorCode
}

func (s *solo) commitInTransaction(x *probe.Transactor, offset int64) {
	s.t.Helper()
	x.Add(offsetsTopic)
	probe.Code(s.t, "TxnOffsetCommit", s.sendTxnCommit(txnOffsetCommitVersion, s.txnCommit(x, offset)), nil)
}

func (s *solo) fetchStable(partition int32) kmsg.OffsetFetchResponseTopicPartition {
	request := probe.OffsetFetchRequest(s.group, s.topic, partition)
	request.RequireStable = true
	return s.FetchOffset(probe.OffsetFetchVersion, request)
}

func TestEveryVersionOfTxnOffsetCommitCountsOnceItsTransactionCommits(t *testing.T) {
	s := start(t, oneTransactionLog)
	x := s.NewTransactor("x", probe.TimeoutMillis)
	s.commit(s.topic, 0)
	for version := range int16(txnOffsetCommitVersion + 1) {
		x.Add(offsetsTopic)
		probe.Code(t, "TxnOffsetCommit", s.sendTxnCommit(version, s.txnCommit(x, int64(version)+1)), nil)
		probe.Equal(t, "while it is open", s.Committed(s.group), offsets{s.topic: {int64(version)}})
		x.Commit()
		probe.Equal(t, "once it is committed", s.Committed(s.group), offsets{s.topic: {int64(version) + 1}})
	}
}

func TestAPartitionsNewOwnerWaitsForItsPendingOffset(t *testing.T) {
	s := start(t, oneTransactionLog)
	x := s.NewTransactor("x", 10*probe.TimeoutMillis)
	s.commitInTransaction(x, 9)
	all := &kmsg.OffsetFetchRequest{Group: s.group, RequireStable: true}
	probe.Code(t, "all partitions, none of which has an offset yet", s.FetchOffset(probe.OffsetFetchVersion, all).ErrorCode, kerr.UnstableOffsetCommit)
	for range 2 {
		probe.Code(t, "the pending partition", s.fetchStable(0).ErrorCode, kerr.UnstableOffsetCommit)
		probe.Code(t, "another partition", s.fetchStable(1).ErrorCode, nil)
		s.restart()
	}
	x.Coordinator = s.Conn
	x.Commit()
	probe.Equal(t, "offset", s.fetchStable(0), kmsg.OffsetFetchResponseTopicPartition{Offset: 9, LeaderEpoch: -1, Metadata: new("")})
}

func TestATimeoutClearsAPendingOffset(t *testing.T) {
	s := start(t, oneTransactionLog)
	s.commit(s.topic, 1)
	x := s.NewTransactor("x", 2000)
	s.commitInTransaction(x, 9)
	probe.Eventually(t, "the offset is stable", func() bool { return s.fetchStable(0).ErrorCode == 0 })
	probe.Equal(t, "offset", s.fetchStable(0).Offset, 1)
	probe.Code(t, "a late commit", s.sendTxnCommit(txnOffsetCommitVersion, s.txnCommit(x, 10)), kerr.InvalidProducerEpoch)
}

func TestAFormerOwnerCannotCommitInItsTransaction(t *testing.T) {
	s := start(t, oneTransactionLog)
	x := s.NewTransactor("x", probe.TimeoutMillis)
	x.Add(offsetsTopic)
	m := s.member().Enter()
	request := s.txnCommit(x, 9)
	request.Generation, request.MemberID = m.Generation, m.Join.MemberID
	s.add(m, s.member())
	probe.Code(t, "an earlier generation", s.sendTxnCommit(txnOffsetCommitVersion, request), kerr.IllegalGeneration)
	request.Generation = m.Generation
	probe.Code(t, "LeaveGroup", m.Leave(0), nil)
	probe.Code(t, "a former member", s.sendTxnCommit(txnOffsetCommitVersion, request), kerr.UnknownMemberID)
	probe.Code(t, "nothing is pending", s.fetchStable(0).ErrorCode, nil)
}

func TestOffsetsCountInTheOrderOfTheLog(t *testing.T) {
	s := start(t, oneTransactionLog)
	first, second := s.NewTransactor("first", probe.TimeoutMillis), s.NewTransactor("second", probe.TimeoutMillis)
	s.commitInTransaction(first, 1)
	s.commitInTransaction(second, 2)
	second.Commit()
	first.Commit()
	probe.Equal(t, "after two transactions", s.Committed(s.group), offsets{s.topic: {2}})
	s.commitInTransaction(first, 3)
	s.commit(s.topic, 4)
	first.Commit()
	probe.Equal(t, "after a plain commit", s.Committed(s.group), offsets{s.topic: {4}})
	s.restart()
	probe.Equal(t, "after a restart", s.Committed(s.group), offsets{s.topic: {4}})
}

func TestAnOffsetOutsideAnOpenTransactionIsRefused(t *testing.T) {
	s := start(t, oneTransactionLog)
	x := s.NewTransactor("x", probe.TimeoutMillis)
	s.commitInTransaction(x, 1)
	x.Abort()
	probe.Code(t, "TxnOffsetCommit", s.sendTxnCommit(txnOffsetCommitVersion, s.txnCommit(x, 2)), kerr.InvalidTxnState)
	s.await("Dead", 0)
}

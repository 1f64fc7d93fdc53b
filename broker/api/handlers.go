package api

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/protocol"
)

// handler queues the response to a request. An error closes the connection.
type handler func(*session, protocol.Request) error

// handlers has an entry for each API in protocol's table, but Produce.
var handlers = merge(saslHandlers, scramHandlers, aclHandlers, quotaHandlers, family{
	kmsg.Fetch:            (*session).serveFetch,
	kmsg.ListOffsets:      plain((*session).listOffsets),
	kmsg.Metadata:         fallible((*session).metadata),
	kmsg.LeaderAndISR:     fallible((*session).leaderAndISR),
	kmsg.StopReplica:      fallible((*session).stopReplica),
	kmsg.UpdateMetadata:   fallible((*session).updateMetadata),
	kmsg.FindCoordinator:  plain((*session).findCoordinator),
	kmsg.ApiVersions:      plain((*session).apiVersions),
	kmsg.CreateTopics:     plain((*session).createTopics),
	kmsg.InitProducerID:   plain((*session).initProducerID),
	kmsg.DescribeConfigs:  fallible((*session).describeConfigs),
	kmsg.CreatePartitions: plain((*session).createPartitions),

	kmsg.AddPartitionsToTxn:   plain((*session).addPartitionsToTxn),
	kmsg.AddOffsetsToTxn:      plain((*session).addOffsetsToTxn),
	kmsg.EndTxn:               plain((*session).endTxn),
	kmsg.WriteTxnMarkers:      plain((*session).writeTxnMarkers),
	kmsg.DescribeProducers:    plain((*session).describeProducers),
	kmsg.DescribeTransactions: plain((*session).describeTransactions),
	kmsg.ListTransactions:     plain((*session).listTransactions),

	kmsg.DeleteRecords:              plain((*session).deleteRecords),
	kmsg.OffsetForLeaderEpoch:       plain((*session).offsetForLeaderEpoch),
	kmsg.ControlledShutdown:         plain((*session).controlledShutdown),
	kmsg.DeleteTopics:               plain((*session).deleteTopics),
	kmsg.ElectLeaders:               plain((*session).electLeaders),
	kmsg.AlterPartitionAssignments:  plain((*session).alterReassignments),
	kmsg.ListPartitionReassignments: plain((*session).listReassignments),
	kmsg.AlterConfigs:               fallible((*session).alterConfigs),
	kmsg.IncrementalAlterConfigs:    fallible((*session).incrementalAlterConfigs),
	kmsg.AlterReplicaLogDirs:        plain((*session).alterReplicaLogDirs),
	kmsg.DescribeLogDirs:            plain((*session).describeLogDirs),
	kmsg.DescribeCluster:            fallible((*session).describeCluster),

	kmsg.OffsetCommit:    (*session).stageCommit,
	kmsg.TxnOffsetCommit: plain((*session).txnOffsetCommit),
	kmsg.OffsetFetch:     plain((*session).offsetFetch),
	kmsg.OffsetDelete:    plain((*session).offsetDelete),
	kmsg.JoinGroup:       fallible((*session).joinGroup),
	kmsg.SyncGroup:       plain((*session).syncGroup),
	kmsg.Heartbeat:       plain((*session).heartbeat),
	kmsg.LeaveGroup:      plain((*session).leaveGroup),
	kmsg.DescribeGroups:  plain((*session).describeGroups),
	kmsg.ListGroups:      plain((*session).listGroups),
	kmsg.DeleteGroups:    plain((*session).deleteGroups),
})

type family map[kmsg.Key]handler

func merge(families ...family) (all [kmsg.MaxKey + 1]handler) {
	for _, f := range families {
		for key, h := range f {
			all[key] = h
		}
	}
	return all
}

// fallible makes a handler of a function that fills in a response.
func fallible[Request kmsg.Request, Response kmsg.Response](answer func(*session, Request, Response) error) handler {
	return func(s *session, raw protocol.Request) error {
		request := raw.API.Key.Request().(Request)
		if err := raw.Decode(request); err != nil {
			return err
		}
		// The answer may take a while, and must not hold up those before it.
		if err := s.beginAnswer(raw); err != nil {
			return err
		}
		defer s.endListing()
		if asksForListing(request) {
			if err := s.beginListing(); err != nil {
				return err
			}
		}
		response := request.ResponseKind().(Response)
		err := s.checkCluster()
		if err != nil {
			err = refuse(request, response, err)
		} else {
			err = answer(s, request, response)
		}
		if err != nil {
			return fmt.Errorf("%v: %w", raw, err)
		}
		s.respond(raw.CorrelationID, response)
		return nil
	}
}

// plain is fallible for a function that puts every failure in the response.
func plain[Request kmsg.Request, Response kmsg.Response](answer func(*session, Request, Response)) handler {
	return fallible(func(s *session, request Request, response Response) error {
		answer(s, request, response)
		return nil
	})
}

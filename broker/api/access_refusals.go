package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/protocol"
)

// refuse fills in the answer to a client that lacks the operation on the cluster which its request
// needs. It returns err, to close the connection, for a request that has no way to say so.
func refuse(request kmsg.Request, response kmsg.Response, err error) error {
	code, message := errorCode(err), protocol.MessageOf(err)
	switch response := response.(type) {
	case *kmsg.LeaderAndISRResponse:
		response.ErrorCode = code
	case *kmsg.StopReplicaResponse:
		response.ErrorCode = code
	case *kmsg.UpdateMetadataResponse:
		response.ErrorCode = code
	case *kmsg.ControlledShutdownResponse:
		response.ErrorCode = code
	case *kmsg.AddPartitionsToTxnResponse:
		response.ErrorCode = code
	case *kmsg.WriteTxnMarkersResponse:
		for _, wanted := range request.(*kmsg.WriteTxnMarkersRequest).Markers {
			response.Markers = append(response.Markers, markerAnswer(&wanted, func(protocol.TopicPartition) error { return err }))
		}
	case *kmsg.DescribeLogDirsResponse: // its served versions say so by listing nothing
	case *kmsg.AlterReplicaLogDirsResponse:
		answerLogDirs(request.(*kmsg.AlterReplicaLogDirsRequest), response, func(protocol.TopicPartition, string) protocol.Code { return protocol.CodeOf(err) })
	case *kmsg.ElectLeadersResponse:
		answerElections(response, electedPartitions(request.(*kmsg.ElectLeadersRequest)), nil, err)
	case *kmsg.AlterPartitionAssignmentsResponse:
		answerReassignments(response, reassignmentTargets(request.(*kmsg.AlterPartitionAssignmentsRequest)), nil, err)
	case *kmsg.ListPartitionReassignmentsResponse:
		response.ErrorCode, response.ErrorMessage = code, message
	case *kmsg.DescribeACLsResponse:
		response.ErrorCode, response.ErrorMessage = code, message
	case *kmsg.CreateACLsResponse:
		for range request.(*kmsg.CreateACLsRequest).Creations {
			response.Results = append(response.Results, kmsg.CreateACLsResponseResult{ErrorCode: code, ErrorMessage: message})
		}
	case *kmsg.DeleteACLsResponse:
		for range request.(*kmsg.DeleteACLsRequest).Filters {
			response.Results = append(response.Results, kmsg.DeleteACLsResponseResult{ErrorCode: code, ErrorMessage: message})
		}
	case *kmsg.DescribeClientQuotasResponse:
		response.ErrorCode, response.ErrorMessage = code, message
	case *kmsg.AlterClientQuotasResponse:
		for _, entry := range request.(*kmsg.AlterClientQuotasRequest).Entries {
			answer := kmsg.AlterClientQuotasResponseEntry{ErrorCode: code, ErrorMessage: message}
			for _, part := range entry.Entity {
				answer.Entity = append(answer.Entity, kmsg.AlterClientQuotasResponseEntryEntity{Type: part.Type, Name: part.Name})
			}
			response.Entries = append(response.Entries, answer)
		}
	case *kmsg.DescribeUserSCRAMCredentialsResponse:
		response.ErrorCode, response.ErrorMessage = code, message
	case *kmsg.AlterUserSCRAMCredentialsResponse:
		for _, change := range credentialChanges(request.(*kmsg.AlterUserSCRAMCredentialsRequest)) {
			response.Results = append(response.Results, kmsg.AlterUserSCRAMCredentialsResponseResult{User: change.user, ErrorCode: code, ErrorMessage: message})
		}
	default:
		return err
	}
	return nil
}

func refuseFollower(request *kmsg.FetchRequest) *protocol.FetchResponse {
	response := &protocol.FetchResponse{Version: request.Version}
	for _, topic := range request.Topics {
		for _, wanted := range topic.Partitions {
			response.Partitions = append(response.Partitions, protocol.FetchPartition{
				TopicPartition: protocol.TopicPartition{Partition: wanted.Partition}, TopicID: topic.TopicID,
				Code: protocol.TopicAuthorizationFailed, HighWatermark: -1, LastStableOffset: -1, LogStartOffset: -1,
			})
		}
	}
	return response
}

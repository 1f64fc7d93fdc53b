package protocol

import (
	"iter"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// API describes one kind of request that Gregor serves.
type API struct {
	Key                    kmsg.Key
	MinVersion, MaxVersion int16
	// Size says which setting caps the frame.
	Size sizeClass
	// InterBroker requests come from other brokers, never from clients.
	InterBroker bool
	// BrokerVersion, if not zero, is served to other brokers but not advertised.
	BrokerVersion int16

	firstFlexible int16
}

// apis is the one table of versions, indexed by key. Clients get the ranges of
// Kafka 2.8, with Fetch held below the versions that drop old record formats.
var apis = index([]API{
	{Key: kmsg.Produce, MaxVersion: 9, Size: anySize},
	{Key: kmsg.Fetch, MaxVersion: 11, BrokerVersion: FollowerFetchVersion, Size: largeRequest},
	{Key: kmsg.ListOffsets, MaxVersion: 6, Size: largeRequest},
	{Key: kmsg.Metadata, MaxVersion: 11, Size: largeRequest},
	{Key: kmsg.LeaderAndISR, MinVersion: 5, MaxVersion: 5, Size: anySize, InterBroker: true},
	{Key: kmsg.StopReplica, MinVersion: 3, MaxVersion: 3, Size: anySize, InterBroker: true},
	{Key: kmsg.UpdateMetadata, MinVersion: 7, MaxVersion: 7, Size: anySize, InterBroker: true},
	{Key: kmsg.ControlledShutdown, MinVersion: 3, MaxVersion: 3, Size: smallRequest, InterBroker: true},
	{Key: kmsg.FindCoordinator, MaxVersion: 3, Size: smallRequest},
	{Key: kmsg.OffsetCommit, MaxVersion: 8, Size: largeRequest},
	{Key: kmsg.TxnOffsetCommit, MaxVersion: 3, Size: largeRequest},
	{Key: kmsg.OffsetFetch, MaxVersion: 7, Size: largeRequest},
	{Key: kmsg.JoinGroup, MaxVersion: 7, Size: largeRequest},
	{Key: kmsg.Heartbeat, MaxVersion: 4, Size: smallRequest},
	{Key: kmsg.LeaveGroup, MaxVersion: 4, Size: largeRequest},
	{Key: kmsg.SyncGroup, MaxVersion: 5, Size: largeRequest},
	{Key: kmsg.DescribeGroups, MaxVersion: 5, Size: largeRequest},
	{Key: kmsg.ListGroups, MaxVersion: 4, Size: smallRequest},
	{Key: kmsg.DeleteGroups, MaxVersion: 2, Size: largeRequest},
	{Key: kmsg.OffsetDelete, Size: largeRequest},
	{Key: kmsg.ApiVersions, MaxVersion: 3, Size: smallRequest},
	{Key: kmsg.CreateTopics, MaxVersion: 7, Size: largeRequest},
	{Key: kmsg.DeleteTopics, MaxVersion: 6, Size: largeRequest},
	{Key: kmsg.InitProducerID, MaxVersion: 4, Size: smallRequest},
	{Key: kmsg.DeleteRecords, MaxVersion: 2, Size: largeRequest},
	{Key: kmsg.OffsetForLeaderEpoch, MaxVersion: 4, Size: largeRequest},
	{Key: kmsg.AddPartitionsToTxn, MaxVersion: 3, BrokerVersion: CheckTransactionVersion, Size: largeRequest},
	{Key: kmsg.AddOffsetsToTxn, MaxVersion: 3, Size: smallRequest},
	{Key: kmsg.EndTxn, MaxVersion: 3, Size: smallRequest},
	{Key: kmsg.WriteTxnMarkers, MaxVersion: 1, Size: largeRequest, InterBroker: true},
	{Key: kmsg.DescribeConfigs, MaxVersion: 4, Size: largeRequest},
	{Key: kmsg.AlterConfigs, MaxVersion: 2, Size: largeRequest},
	{Key: kmsg.IncrementalAlterConfigs, MaxVersion: 1, Size: largeRequest},
	{Key: kmsg.AlterReplicaLogDirs, MaxVersion: 2, Size: largeRequest},
	{Key: kmsg.DescribeLogDirs, MaxVersion: 2, Size: largeRequest},
	{Key: kmsg.CreatePartitions, MaxVersion: 3, Size: largeRequest},
	{Key: kmsg.ElectLeaders, MaxVersion: 2, Size: largeRequest},
	{Key: kmsg.AlterPartitionAssignments, Size: largeRequest},
	{Key: kmsg.ListPartitionReassignments, Size: largeRequest},
	{Key: kmsg.SASLHandshake, MaxVersion: 1, Size: smallRequest},
	{Key: kmsg.SASLAuthenticate, MaxVersion: 2, Size: smallRequest},
	{Key: kmsg.DescribeACLs, MaxVersion: 2, Size: smallRequest},
	{Key: kmsg.CreateACLs, MaxVersion: 2, Size: largeRequest},
	{Key: kmsg.DeleteACLs, MaxVersion: 2, Size: largeRequest},
	{Key: kmsg.DescribeClientQuotas, MaxVersion: 1, Size: smallRequest},
	{Key: kmsg.AlterClientQuotas, MaxVersion: 1, Size: largeRequest},
	{Key: kmsg.DescribeUserSCRAMCredentials, Size: largeRequest},
	{Key: kmsg.AlterUserSCRAMCredentials, Size: largeRequest},
	{Key: kmsg.DescribeCluster, Size: smallRequest},
	{Key: kmsg.DescribeProducers, Size: largeRequest},
	{Key: kmsg.DescribeTransactions, Size: largeRequest},
	{Key: kmsg.ListTransactions, MaxVersion: 1, Size: largeRequest},
})

func index(list []API) (byKey [kmsg.MaxKey + 1]*API) {
	for _, api := range list {
		for request := api.Key.Request(); api.firstFlexible <= max(api.MaxVersion, api.BrokerVersion); api.firstFlexible++ {
			if request.SetVersion(api.firstFlexible); request.IsFlexible() {
				break
			}
		}
		byKey[api.Key] = &api
	}
	return byKey
}

// IsBrokerVersion reports whether this is the version that only brokers send.
func (api *API) IsBrokerVersion(version int16) bool {
	return version > 0 && version == api.BrokerVersion
}

// LookupAPI returns the API with this key, or nil if it is not served.
func LookupAPI(key kmsg.Key) *API {
	if key < 0 || int(key) >= len(apis) {
		return nil
	}
	return apis[key]
}

// APIs yields every served API in key order.
func APIs() iter.Seq[*API] {
	return func(yield func(*API) bool) {
		for _, api := range apis {
			if api != nil && !yield(api) {
				return
			}
		}
	}
}

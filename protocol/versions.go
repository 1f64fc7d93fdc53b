package protocol

import (
	"iter"
	"math"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// API describes one kind of request that Gregor serves.
type API struct {
	Key                    kmsg.Key
	MinVersion, MaxVersion int16
	// MaxBytes caps the frame, because decoding can take many times its size.
	MaxBytes int
	// InterBroker requests come from other brokers, never from clients.
	InterBroker bool
	// BrokerVersion, if not zero, is served to other brokers but not advertised.
	BrokerVersion int16

	firstFlexible int16
}

const (
	smallRequest = 64 << 10
	largeRequest = 8 << 20
	// anySize leaves the cap to socket.request.max.bytes.
	anySize = math.MaxInt32
)

// apis is the one table of versions, indexed by key. Clients get the ranges of
// Kafka 2.8, with Fetch held below the versions that drop old record formats.
var apis = index([]API{
	{Key: kmsg.Produce, MaxVersion: 9, MaxBytes: anySize},
	{Key: kmsg.Fetch, MaxVersion: 11, BrokerVersion: FollowerFetchVersion, MaxBytes: largeRequest},
	{Key: kmsg.ListOffsets, MaxVersion: 6, MaxBytes: largeRequest},
	{Key: kmsg.Metadata, MaxVersion: 11, MaxBytes: largeRequest},
	{Key: kmsg.LeaderAndISR, MinVersion: 5, MaxVersion: 5, MaxBytes: anySize, InterBroker: true},
	{Key: kmsg.StopReplica, MinVersion: 3, MaxVersion: 3, MaxBytes: anySize, InterBroker: true},
	{Key: kmsg.UpdateMetadata, MinVersion: 7, MaxVersion: 7, MaxBytes: anySize, InterBroker: true},
	{Key: kmsg.ControlledShutdown, MinVersion: 3, MaxVersion: 3, MaxBytes: smallRequest, InterBroker: true},
	{Key: kmsg.FindCoordinator, MaxVersion: 3, MaxBytes: smallRequest},
	{Key: kmsg.OffsetCommit, MaxVersion: 8, MaxBytes: largeRequest},
	{Key: kmsg.TxnOffsetCommit, MaxVersion: 3, MaxBytes: largeRequest},
	{Key: kmsg.OffsetFetch, MaxVersion: 7, MaxBytes: largeRequest},
	{Key: kmsg.JoinGroup, MaxVersion: 7, MaxBytes: largeRequest},
	{Key: kmsg.Heartbeat, MaxVersion: 4, MaxBytes: smallRequest},
	{Key: kmsg.LeaveGroup, MaxVersion: 4, MaxBytes: largeRequest},
	{Key: kmsg.SyncGroup, MaxVersion: 5, MaxBytes: largeRequest},
	{Key: kmsg.DescribeGroups, MaxVersion: 5, MaxBytes: largeRequest},
	{Key: kmsg.ListGroups, MaxVersion: 4, MaxBytes: smallRequest},
	{Key: kmsg.DeleteGroups, MaxVersion: 2, MaxBytes: largeRequest},
	{Key: kmsg.OffsetDelete, MaxBytes: largeRequest},
	{Key: kmsg.ApiVersions, MaxVersion: 3, MaxBytes: smallRequest},
	{Key: kmsg.CreateTopics, MaxVersion: 7, MaxBytes: largeRequest},
	{Key: kmsg.DeleteTopics, MaxVersion: 6, MaxBytes: largeRequest},
	{Key: kmsg.InitProducerID, MaxVersion: 4, MaxBytes: smallRequest},
	{Key: kmsg.DeleteRecords, MaxVersion: 2, MaxBytes: largeRequest},
	{Key: kmsg.OffsetForLeaderEpoch, MaxVersion: 4, MaxBytes: largeRequest},
	{Key: kmsg.AddPartitionsToTxn, MaxVersion: 3, BrokerVersion: CheckTransactionVersion, MaxBytes: largeRequest},
	{Key: kmsg.AddOffsetsToTxn, MaxVersion: 3, MaxBytes: smallRequest},
	{Key: kmsg.EndTxn, MaxVersion: 3, MaxBytes: smallRequest},
	{Key: kmsg.WriteTxnMarkers, MaxVersion: 1, MaxBytes: largeRequest, InterBroker: true},
	{Key: kmsg.DescribeConfigs, MaxVersion: 4, MaxBytes: largeRequest},
	{Key: kmsg.AlterConfigs, MaxVersion: 2, MaxBytes: largeRequest},
	{Key: kmsg.IncrementalAlterConfigs, MaxVersion: 1, MaxBytes: largeRequest},
	{Key: kmsg.DescribeLogDirs, MaxVersion: 2, MaxBytes: largeRequest},
	{Key: kmsg.CreatePartitions, MaxVersion: 3, MaxBytes: largeRequest},
	{Key: kmsg.ElectLeaders, MaxVersion: 2, MaxBytes: largeRequest},
	{Key: kmsg.AlterPartitionAssignments, MaxBytes: largeRequest},
	{Key: kmsg.ListPartitionReassignments, MaxBytes: largeRequest},
	{Key: kmsg.SASLHandshake, MaxVersion: 1, MaxBytes: smallRequest},
	{Key: kmsg.SASLAuthenticate, MaxVersion: 2, MaxBytes: smallRequest},
	{Key: kmsg.DescribeACLs, MaxVersion: 2, MaxBytes: smallRequest},
	{Key: kmsg.CreateACLs, MaxVersion: 2, MaxBytes: largeRequest},
	{Key: kmsg.DeleteACLs, MaxVersion: 2, MaxBytes: largeRequest},
	{Key: kmsg.DescribeClientQuotas, MaxVersion: 1, MaxBytes: smallRequest},
	{Key: kmsg.AlterClientQuotas, MaxVersion: 1, MaxBytes: largeRequest},
	{Key: kmsg.DescribeUserSCRAMCredentials, MaxBytes: largeRequest},
	{Key: kmsg.AlterUserSCRAMCredentials, MaxBytes: largeRequest},
	{Key: kmsg.DescribeCluster, MaxBytes: smallRequest},
	{Key: kmsg.DescribeProducers, MaxBytes: largeRequest},
	{Key: kmsg.DescribeTransactions, MaxBytes: largeRequest},
	{Key: kmsg.ListTransactions, MaxVersion: 1, MaxBytes: largeRequest},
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

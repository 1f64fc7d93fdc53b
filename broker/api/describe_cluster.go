package api

import "github.com/twmb/franz-go/pkg/kmsg"

// describeCluster is Metadata for no topics.
func (s *session) describeCluster(request *kmsg.DescribeClusterRequest, response *kmsg.DescribeClusterResponse) error {
	described := kmsg.NewPtrMetadataResponse()
	err := s.metadata(&kmsg.MetadataRequest{
		Version: 10, Topics: []kmsg.MetadataRequestTopic{}, IncludeClusterAuthorizedOperations: request.IncludeClusterAuthorizedOperations,
	}, described)
	response.ClusterID, response.ControllerID, response.ClusterAuthorizedOperations = s.ClusterID, described.ControllerID, described.AuthorizedOperations
	for _, broker := range described.Brokers {
		response.Brokers = append(response.Brokers,
			kmsg.DescribeClusterResponseBroker{NodeID: broker.NodeID, Host: broker.Host, Port: broker.Port, Rack: broker.Rack})
	}
	return err
}

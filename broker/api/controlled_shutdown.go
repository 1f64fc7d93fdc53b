package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/protocol"
)

// ControlledShutdown is answered only once the brokers have heard of the new
// leaders, or have had two seconds to, where Kafka answers at once.

func (s *session) controlledShutdown(request *kmsg.ControlledShutdownRequest, response *kmsg.ControlledShutdownResponse) {
	remaining, err := s.Controller.ShutDown(s.ctx, request.BrokerID, request.BrokerEpoch)
	response.ErrorCode = int16(protocol.CodeOf(err))
	for _, p := range remaining {
		response.PartitionsRemaining = append(response.PartitionsRemaining,
			kmsg.ControlledShutdownResponsePartitionsRemaining{Topic: p.Topic, Partition: p.Partition})
	}
}

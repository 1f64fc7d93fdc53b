package limits_test

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/tests/internal/probe"
)

func TestConsumersPastTheLimitsOnSessionsFetchWithoutOne(t *testing.T) {
	b := probe.Start(t, probe.Settings{"max.incremental.fetch.session.cache.slots": "2", "max.incremental.fetch.session.partitions": "4"})
	first, second, third := b.Dial(t), b.Dial(t), b.Dial(t)
	topic := first.CreateTopic(4, nil)
	fetch := func(c *probe.Conn, id, epoch int32, partitions int) *kmsg.FetchResponse {
		request := probe.FetchRequest(topic, make([]int64, partitions)...)
		request.SessionID, request.SessionEpoch = id, epoch
		return probe.Ask[*kmsg.FetchResponse](c, probe.FetchVersion, request)
	}
	opens := func(c *probe.Conn, partitions int) int32 {
		response := fetch(c, 0, 0, partitions)
		probe.Equal(t, "partitions answered", len(probe.Only(t, response.Topics).Partitions), partitions)
		return response.SessionID
	}

	id := opens(first, 2)
	probe.Equal(t, "a session past the partitions", opens(second, 3), 0)
	probe.Equal(t, "sessions within the limits", id != 0 && opens(second, 1) != 0, true)
	probe.Equal(t, "a session past the slots", opens(third, 1), 0)

	probe.Code(t, "growing to the limit", fetch(first, id, 1, 3).ErrorCode, nil)
	probe.Code(t, "growing past it", fetch(first, id, 2, 4).ErrorCode, kerr.FetchSessionIDNotFound)
	probe.Equal(t, "a session in the room that it left", opens(third, 3) != 0, true)

	third.Write([]byte("GET / HTTP/1.1\r\n"))
	third.ExpectHangUp()
	probe.Equal(t, "a session in the room that a closed connection left", opens(first, 3) != 0, true)
}

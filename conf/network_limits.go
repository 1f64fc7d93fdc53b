package conf

import (
	"slices"
	"time"
)

// defaultQueuedRequestBytes is the buffer budget when queued.max.request.bytes gives none.
const defaultQueuedRequestBytes = 256 << 20

var networkSettings = slices.Concat([]setting{
	{name: "connections.max.idle.ms", kind: anyLong, def: "600000",
		doc: "A connection that is silent for this long is closed. With 0 or less, never."},
	{name: "socket.request.max.bytes", kind: intFrom(1), def: "104857600",
		doc: "Largest request that is accepted."},
	{name: "queued.max.request.bytes", kind: anyLong, def: "-1",
		doc: "Memory for the requests in progress. With -1, 256 MiB or socket.request.max.bytes, whichever is more."},
	{name: "fetch.max.bytes", kind: intFrom(1024), def: "57671680",
		doc: "Most record bytes in one fetch response, except that its first batch is always whole."},
	{name: "socket.send.buffer.bytes", kind: socketBuffer, def: "-1",
		doc: "Send buffer of each connection."},
	{name: "socket.receive.buffer.bytes", kind: socketBuffer, def: "-1",
		doc: "Receive buffer of each connection."},
},
	inert("no connection limits yet",
		keys{intFrom(0), `max.connection.creation.rate=2147483647 max.connections=2147483647 max.connections.per.ip=2147483647`},
		keys{word, `max.connections.per.ip.overrides`}),
)

// NetworkLimits bounds connections and their requests.
type NetworkLimits struct {
	ConnectionsMaxIdle       time.Duration // 0: never close an idle connection
	MaxRequestBytes          int32
	QueuedMaxRequestBytes    int64 // the budget for request buffers; at least MaxRequestBytes
	FetchMaxBytes            int32
	SocketSendBufferBytes    int // -1 leaves it to the operating system
	SocketReceiveBufferBytes int // -1 leaves it to the operating system
}

func (r *reader) resolveNetworkLimits(b *Broker) (err error) {
	b.NetworkLimits = NetworkLimits{
		ConnectionsMaxIdle:       r.millis("connections.max.idle.ms"),
		MaxRequestBytes:          r.int32("socket.request.max.bytes"),
		FetchMaxBytes:            r.int32("fetch.max.bytes"),
		SocketSendBufferBytes:    int(r.int32("socket.send.buffer.bytes")),
		SocketReceiveBufferBytes: int(r.int32("socket.receive.buffer.bytes")),
	}
	b.QueuedMaxRequestBytes, err = r.requestBudget(b.MaxRequestBytes)
	return err
}

func (r *reader) requestBudget(maxRequestBytes int32) (int64, error) {
	const key = "queued.max.request.bytes"
	budget := r.int64(key)
	switch {
	case budget <= 0:
		return max(defaultQueuedRequestBytes, int64(maxRequestBytes)), nil
	case budget < int64(maxRequestBytes):
		return 0, r.given[key].errorf("it must hold one request of socket.request.max.bytes (%d)", maxRequestBytes)
	}
	return budget, nil
}

// Ceilings on what one connection may ask of a broker.
const (
	// MaxPartitionsPerFrame bounds the partitions that one Produce or Fetch
	// request, or one fetch session, names. Past it the connection is closed.
	MaxPartitionsPerFrame = 200_000

	// MaxPendingProduces bounds the partition writes of one connection that are
	// appended but not answered. At the bound the broker stops reading from it.
	MaxPendingProduces = 4096

	// MaxConvertedFetchBytes bounds the records that one response converts for
	// a client older than 0.11. The rest is left for its next fetch.
	MaxConvertedFetchBytes = 8 << 20

	// MaxDescribedResources bounds the topics and brokers of one DescribeConfigs or AlterConfigs
	// request. Past it the connection is closed.
	MaxDescribedResources = 100_000

	// MaxFetchWait bounds how long a fetch waits for records. A broker does not notice meanwhile that its client has gone.
	MaxFetchWait = 5 * time.Minute

	// MaxRequestStall is how long a half-sent request may go without another
	// byte before its connection is closed.
	MaxRequestStall = 30 * time.Second
)

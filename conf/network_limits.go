package conf

import (
	"errors"
	"math"
	"strconv"
	"strings"
	"time"
)

// What things cost in memory, for fitting counts to a limit in bytes.
const (
	// ElementBytes covers one array element of a request: decoded, handled and answered.
	ElementBytes = 512

	sessionPartitionBytes = 1 << 10
	connectionBytes       = 48 << 10
)

var networkSettings = []setting{
	{name: "broker.memory.bytes", kind: longFrom(-1).nonZero("the cgroup's limit or GOMEMLIMIT"), def: "-1",
		doc: "Memory that the broker should live within. The limits that are left at -1 shrink to fit it."},

	{name: "max.connections", kind: intFrom(-1), def: "-1", perListener: true,
		doc: "Most connections of clients. With -1, as many as the limits on memory and open files leave room for."},
	{name: "max.connections.per.ip", kind: intFrom(0), def: "2147483647",
		doc: "Most connections from one address."},
	{name: "max.connections.per.ip.overrides", kind: checkedBy("host:count pairs with commas between", parseHostCounts),
		doc: "Hosts that have a limit of their own in place of max.connections.per.ip."},
	{name: "max.connection.creation.rate", kind: intFrom(0), def: "2147483647", perListener: true,
		doc: "Most new connections a second. Others wait for up to a second, and are then refused."},
	{name: "connections.max.idle.ms", kind: anyLong, def: "600000",
		doc: "A connection that is silent for this long is closed. With 0 or less, never."},
	{name: "connections.max.authentication.ms", kind: longFrom(1), def: "10000",
		doc: "Time that a new connection has to finish its TLS handshake and SASL authentication."},
	{name: "connections.max.request.stall.ms", kind: longFrom(1), def: "30000",
		doc: "A connection is closed if its half-sent request makes no real progress for this long."},
	{name: "connections.max.response.stall.ms", kind: longFrom(1), def: "300000",
		doc: "A connection is closed if the reading of its response makes no real progress for this long."},
	{name: "connections.max.contended.stall.ms", kind: longFrom(10), def: "1000",
		doc: "A connection is closed if it stalls for this long while it holds memory that others wait for."},
	{name: "socket.send.buffer.bytes", kind: socketBuffer, def: "-1",
		doc: "Send buffer of each connection."},
	{name: "socket.receive.buffer.bytes", kind: socketBuffer, def: "-1",
		doc: "Receive buffer of each connection."},

	{name: "socket.request.max.bytes", kind: intFrom(1), def: "104857600",
		doc: "Largest request that is accepted."},
	{name: "socket.list.request.max.bytes", kind: intFrom(1), def: "8388608",
		doc: "Largest request that lists topics, partitions, groups or the like, other than Produce and the controller's."},
	{name: "socket.simple.request.max.bytes", kind: intFrom(1), def: "65536",
		doc: "Largest request of the kinds that have no long lists, such as Heartbeat."},
	{name: "request.max.elements", kind: fitted(anyInt), def: "-1",
		doc: "Most array elements and tagged fields in a request. With -1, a million, or one for each 4 KiB of broker.memory.bytes if that is less."},
	{name: "queued.max.request.bytes", kind: anyLong, def: "-1",
		doc: "Memory for requests as they arrive. With -1, 256 MiB or a quarter of broker.memory.bytes, whichever is less."},
	{name: "queued.max.decoded.bytes", kind: fitted(anyLong), def: "-1",
		doc: "Memory for requests once decoded. With -1, 256 MiB or an eighth of broker.memory.bytes, whichever is less."},
	{name: "queued.max.response.bytes", kind: fitted(anyLong), def: "-1",
		doc: "Memory for responses until they are sent. With -1, 512 MiB or an eighth of broker.memory.bytes, whichever is less."},
	{name: "queued.max.connection.writes", kind: intFrom(1), def: "4096",
		doc: "Most writes to partitions that one connection has awaiting their answer. The broker reads no more from it meanwhile."},

	{name: "fetch.max.bytes", kind: intFrom(1024), def: "57671680",
		doc: "Most record bytes in one fetch response, except that its first batch is always whole."},
	{name: "fetch.max.converted.bytes", kind: intFrom(1024), def: "8388608",
		doc: "The same, for a consumer older than 0.11, whose records are converted in memory."},
	{name: "fetch.max.delay.ms", kind: longFrom(1), def: "300000",
		doc: "Longest that a fetch waits for records, whatever it asks for."},
	{name: "max.incremental.fetch.session.cache.slots", kind: intFrom(0), def: "10000",
		doc: "Most fetch sessions of consumers. Further consumers fetch without one."},
	{name: "max.incremental.fetch.session.partitions", kind: fitted(anyInt), def: "-1",
		doc: "Most partitions in all those sessions. With -1, a million, or one for each 16 KiB of broker.memory.bytes if that is less."},
}

func fitted(k kind) kind { return k.nonZero("what fits in memory") }

// NetworkLimits bounds connections and their requests. What the settings leave open is worked out.
type NetworkLimits struct {
	MemoryBytes int64 // 0 for no limit

	Connections         ConnectionLimits
	ListenerConnections map[string]ConnectionLimits // by name, for the listeners whose limits differ
	ConnectionsPerIP    int
	ConnectionsPerHost  map[string]int // overrides ConnectionsPerIP
	// BrokerConnections is the room that other brokers have beyond those limits.
	BrokerConnections int

	ConnectionsMaxIdle       time.Duration // 0: never close an idle connection
	MaxAuthenticationTime    time.Duration
	MaxRequestStall          time.Duration
	MaxResponseStall         time.Duration
	MaxContendedStall        time.Duration
	SocketSendBufferBytes    int // -1 leaves it to the operating system
	SocketReceiveBufferBytes int // -1 leaves it to the operating system

	MaxRequestBytes        int32
	MaxListRequestBytes    int32
	MaxSimpleRequestBytes  int32
	MaxRequestElements     int
	QueuedMaxRequestBytes  int64
	QueuedMaxDecodedBytes  int64
	QueuedMaxResponseBytes int64
	MaxPendingWrites       int

	FetchMaxBytes          int32
	FetchMaxConvertedBytes int32
	FetchMaxDelay          time.Duration
	FetchSessions          int
	FetchSessionPartitions int
}

// ConnectionLimits bounds the connections of a broker, or of one listener.
type ConnectionLimits struct {
	Max          int
	CreationRate int // a second
}

// SoftMemoryLimit returns what a program that is only a broker should give
// debug.SetMemoryLimit. The rest is left to the binary, sockets and the page cache.
func (l *NetworkLimits) SoftMemoryLimit() int64 {
	if l.MemoryBytes == 0 {
		return math.MaxInt64
	}
	return l.MemoryBytes / 8 * 5
}

func (r *reader) resolveNetworkLimits(b *Broker) error {
	system := thisMachine()
	memory := r.int64("broker.memory.bytes")
	if memory < 0 {
		memory = system.memoryBytes
	}
	// fit returns the setting, or else one for each so many bytes of memory, up to most.
	fit := func(key string, each, most int64) int64 {
		if n := r.int64(key); n > 0 {
			return n
		} else if memory > 0 {
			return max(1, min(most, memory/each))
		}
		return most
	}
	b.NetworkLimits = NetworkLimits{
		MemoryBytes:      memory,
		ConnectionsPerIP: int(r.int32("max.connections.per.ip")),

		ConnectionsMaxIdle:       r.millis("connections.max.idle.ms"),
		MaxAuthenticationTime:    r.millis("connections.max.authentication.ms"),
		MaxRequestStall:          r.millis("connections.max.request.stall.ms"),
		MaxResponseStall:         r.millis("connections.max.response.stall.ms"),
		MaxContendedStall:        r.millis("connections.max.contended.stall.ms"),
		SocketSendBufferBytes:    int(r.int32("socket.send.buffer.bytes")),
		SocketReceiveBufferBytes: int(r.int32("socket.receive.buffer.bytes")),

		MaxRequestBytes:        r.int32("socket.request.max.bytes"),
		MaxListRequestBytes:    r.int32("socket.list.request.max.bytes"),
		MaxSimpleRequestBytes:  r.int32("socket.simple.request.max.bytes"),
		MaxRequestElements:     int(fit("request.max.elements", 8*ElementBytes, 1_000_000)),
		QueuedMaxRequestBytes:  fit("queued.max.request.bytes", 4, 256<<20),
		QueuedMaxDecodedBytes:  fit("queued.max.decoded.bytes", 8, 256<<20),
		QueuedMaxResponseBytes: fit("queued.max.response.bytes", 8, 512<<20),
		MaxPendingWrites:       int(r.int32("queued.max.connection.writes")),

		FetchMaxBytes:          r.int32("fetch.max.bytes"),
		FetchMaxConvertedBytes: r.int32("fetch.max.converted.bytes"),
		FetchMaxDelay:          r.millis("fetch.max.delay.ms"),
		FetchSessions:          int(r.int32("max.incremental.fetch.session.cache.slots")),
		FetchSessionPartitions: int(fit("max.incremental.fetch.session.partitions", 16*sessionPartitionBytes, 1_000_000)),
	}
	if given := r.int64("queued.max.request.bytes"); given > 0 && given < int64(b.MaxRequestBytes) {
		return r.given["queued.max.request.bytes"].errorf("it must hold one request of socket.request.max.bytes (%d)", b.MaxRequestBytes)
	}
	return r.resolveConnections(b, system.openFiles)
}

func (r *reader) resolveConnections(b *Broker, openFiles int) (err error) {
	// Logs keep up to a quarter of the descriptors open. The spare ones are for brokers, ZooKeeper and checkpoints.
	spare := min(openFiles/8, 4096)
	room := openFiles - min(openFiles/4, 1<<16) - spare
	b.BrokerConnections = spare / 4

	limits := func(r *reader) ConnectionLimits {
		l := ConnectionLimits{Max: room, CreationRate: int(r.int32("max.connection.creation.rate"))}
		if given := int(r.int32("max.connections")); given >= 0 {
			l.Max = min(room, given)
		} else if b.MemoryBytes > 0 {
			l.Max = int(min(int64(room), b.MemoryBytes/connectionBytes))
		}
		return l
	}
	b.Connections = limits(r)
	if given := r.int32("max.connections"); int(given) > room && given < math.MaxInt32 {
		r.warn(r.given["max.connections"].remark("the limit of %d open files leaves room for only %d; raise it with ulimit -n", openFiles, room))
	}
	for _, listener := range b.Listeners {
		if own := limits(r.forListener(listener.Name)); own != b.Connections {
			if b.ListenerConnections == nil {
				b.ListenerConnections = map[string]ConnectionLimits{}
			}
			b.ListenerConnections[listener.Name] = own
		}
	}
	if b.ConnectionsPerHost, err = parseHostCounts(r.text("max.connections.per.ip.overrides")); err == nil && b.ConnectionsPerIP == 0 && b.ConnectionsPerHost == nil {
		return r.given["max.connections.per.ip"].errorf("no client could connect; name those that may in max.connections.per.ip.overrides")
	}
	return err
}

func parseHostCounts(text string) (counts map[string]int, err error) {
	for _, pair := range SplitList(text) {
		colon := strings.LastIndexByte(pair, ':')
		host := strings.Trim(pair[:max(colon, 0)], "[] ")
		count, err := strconv.ParseUint(strings.TrimSpace(pair[colon+1:]), 10, 31)
		if err != nil || host == "" {
			return nil, errors.New("expected host:count pairs with commas between, as in 10.0.0.7:200,gateway:5000")
		}
		if counts == nil {
			counts = map[string]int{}
		}
		counts[host] = int(count)
	}
	return counts, nil
}

// MaxConvertedFetchBytes bounds what one batch is converted to for a client older than 0.11. The rest is left for its next fetch.
const MaxConvertedFetchBytes = 8 << 20

package conf

import "time"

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

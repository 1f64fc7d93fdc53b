package conf

// Ceilings that no setting moves. Each is far above real use.
const (
	// MaxDecompressedBatchBytes bounds what one record batch may inflate to.
	// A batch that needs more is refused.
	MaxDecompressedBatchBytes = 256 << 20

	// MaxPartitionsPerRequest bounds the partitions that one request may create.
	MaxPartitionsPerRequest = 100_000

	// MaxCommitBytes bounds the records of one offset commit, whatever
	// max.message.bytes allows. A larger commit is refused.
	MaxCommitBytes = 32 << 20

	// MaxPropertiesFileBytes bounds a properties file. A larger one is refused.
	MaxPropertiesFileBytes = 4 << 20
)

var limitSettings = []setting{
	{name: "group.max.size", kind: intFrom(1), def: "2147483647",
		doc: "Most members in a group."},
}

// Limits bounds what clients can make a broker compute or keep.
type Limits struct{}

func (*reader) resolveLimits(*Broker) error { return nil }

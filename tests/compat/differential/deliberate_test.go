//go:build compat

package differential

import "regexp"

// excuse is a kind of difference that is meant. Its first three fields are regular expressions:
// for the whole name of the API, the whole description of the request, and the end of what diff prints.
type excuse struct{ apis, what, difference, reason string }

func (e excuse) covers(s step, difference string) bool {
	matches := func(pattern, text string) bool { return regexp.MustCompile(pattern).MatchString(text) }
	return matches("^("+e.apis+")$", s.key.Name()) && matches("^("+e.what+")$", s.what) && matches("("+e.difference+")$", difference)
}

// deliberate is every difference that the scenarios may show, and each must show. docs/differences.md tells users of them.
var deliberate = []excuse{
	// What is served.
	{"ApiVersions", "a client", `ApiKeys\[\d+\](: absent \| present|\.M..Version: \d+ \| \d+)|FinalizedFeaturesEpoch: -1 \| 0`,
		"Gregor serves the client APIs of Kafka 2.8, and no feature flags"},
	{"ApiVersions", "an illegal client name", `^ErrorCode: NONE \| INVALID_REQUEST`, "Gregor makes no use of the name, so it does not judge it"},
	{"CreateTopics|DescribeConfigs", ".*", `\[flush.on.ack\]: present \| absent`, "the setting is Gregor's own"},
	{"CreateTopics|DescribeConfigs", ".*", `\[message.format.version\].Value: 2.8-IV1 \| 3.0-IV1`, "Gregor names the release whose APIs it serves"},
	{"DescribeConfigs", "a broker", `\[ssl.key.password\].ReadOnly: true \| false`, "Gregor does not take keys through ZooKeeper"},
	{"DescribeConfigs", ".*", `IsDefault: true \| false`, "Kafka 3.9 no longer fills in this field of version 0, which old clients read"},
	{"(Incremental)?AlterConfigs", "another broker", `NONE \| INVALID_REQUEST`, "any broker takes the change, so that one which is down can be changed"},

	// Produce.
	{"Produce", "too few replicas in sync", `NOT_ENOUGH_REPLICAS \| NONE`, "Kafka 3.9 lowers min.insync.replicas to the replication factor; Gregor keeps the promise"},
	{"Produce", "a retry from . back", `LogAppendTime: -1 \| \d+`, "Kafka gives a retry an append time that the first answer did not have"},
	{"Produce", ".*", `LogStartOffset: -1 \| 0`, "a refusal has no log start: clients read it after UNKNOWN_PRODUCER_ID, which Gregor does not send"},
	{"Produce", "a few bytes|records cut short", `CORRUPT_MESSAGE \| INVALID_RECORD`, "bytes that are not whole batches are corrupt at every version"},
	{"Produce", "empty records|spare bytes|a few bytes|records cut short", `(INVALID_RECORD|CORRUPT_MESSAGE) \| NONE`, "before version 3, Kafka drops what it cannot read and reports success"},
	{"Produce", "a timestamp out of bounds", `ErrorRecords\[\]#2: absent \| present`, "Gregor stops at the first bad record"},
	{"Produce", "a negative timestamp", `NONE \| UNKNOWN_SERVER_ERROR`, "both take one in format 2, and Kafka fails to convert it from format 1"},
	{"Produce", "(the wrong codec|too high a count), .*", `ErrorRecords\[\]: present \| absent`, "Gregor also names a record that cannot be read"},

	// Fetch.
	{"Fetch", "a limit (of 2?0 bytes|within a batch)", `CutShort: false \| true`, "from version 3 a part of a batch is of no use to the client"},
	{"Fetch", "a limit of 20 bytes", `CutShort: true \| false`, "before version 3 a part of a message is how a client learns that its limit is too low"},
	{"Fetch", "to the end|from within a compressed batch", `Codec: gzip \| lz4`, "readers of format 0 disagree about LZ4's checksum"},
	{"Fetch", "from within a compressed batch", `^Batches\[\].Records: .*`, "conversion drops the records before the offset, which the client would skip"},
	{"Fetch", "zstd with .*|no conversion.*", `NullRecords: false \| true`, "some clients cannot parse null records"},
	{"Fetch", "an unknown replica", `NONE \| NOT_LEADER_FOR_PARTITION`, "followers have a version of their own, so this is a consumer"},
	{"Fetch", "an unknown isolation level", `Outcome: hangs up \| answers`, "a guess could show aborted records"},
	{"Fetch", "a partition twice", `#2: present \| absent`, "without a session each entry is answered, which saves an index on every fetch"},

	// Groups and transactions.
	{"InitProducerID", "a successor", `NONE \| CONCURRENT_TRANSACTIONS`, "Gregor waits for the markers, where Kafka has the client ask again"},
	{"OffsetFetch", "all pending offsets", `Topics\[t\]: present \| absent`, "a stable fetch must not miss a partition whose only offset is pending"},
	{"DescribeProducers", ".*", `LastTimestamp: now \| \d+`, "producers expire by the broker's clock, not by the times in their records"},
	{"DescribeTransactions", "a transaction", `StartTimestamp: -1 \| now`, "a new epoch has no transaction, and Kafka shows the start of the one before"},
	{"WriteTxnMarkers", "an? .* (topic|partition)", `NOT_LEADER_FOR_PARTITION \| UNKNOWN_TOPIC_OR_PARTITION`,
		"a coordinator must not give a marker up because one broker has yet to hear of the partition"},

	// Gregor refuses what could not work.
	{"CreateTopics", "a partition twice|an unknown broker|no replicas", `INVALID_REPLICA_ASSIGNMENT \| NONE`, "the topic would lack a leader, or part of its assignment"},
	{"AlterClientQuotas", "an ip|controller_mutation_rate=1|producer_byte_rate=0", `INVALID_REQUEST \| NONE`, "the quota would not be enforced"},
	{"AlterClientQuotas", "a key twice|a user twice", `INVALID_REQUEST \| NONE|\]\]: (present \| absent|absent \| present)`, "Kafka silently takes the last of the two"},
	{"AlterUserSCRAMCredentials", "too short a salted password", `UNACCEPTABLE_CREDENTIAL \| NONE`, "nobody could log in with it"},
	{"AlterConfigs", "(a|every) broker's no.such.key=1", `INVALID_CONFIG \| NONE`, "the setting would have no effect"},

	// Both refuse, and Gregor names the cause.
	{"Produce", "(an unknown codec|the wrong codec), .*", `(CORRUPT_MESSAGE|INVALID_RECORD) \| UNKNOWN_SERVER_ERROR`, namesTheCause},
	{"ListOffsets|ElectLeaders|DescribeClientQuotas", "an unknown (isolation level|kind of election|match)", `INVALID_REQUEST \| UNKNOWN_SERVER_ERROR`, namesTheCause},
	{"OffsetCommit", "a nameless group", `INVALID_GROUP_ID \| UNKNOWN_SERVER_ERROR`, namesTheCause},
	{"CreateACLs", "a principal without a type|any (operation|resource)", `INVALID_REQUEST \| UNKNOWN_SERVER_ERROR`, namesTheCause},
	{"(Create|Describe|Delete)ACLs", "an unknown operation", `Outcome: answers \| hangs up`, namesTheCause},
	{"CreatePartitions|DeleteTopics", "an illegal topic", `INVALID_TOPIC_EXCEPTION \| UNKNOWN_TOPIC_OR_PARTITION`, namesTheCause},
	{"(Incremental)?AlterConfigs", "(an illegal|a nameless) topic", `INVALID_TOPIC_EXCEPTION \| (UNKNOWN_TOPIC_OR_PARTITION|INVALID_REQUEST)`, namesTheCause},
	{"AlterConfigs", "(a|every) broker's (broker.id=3|log.retention.bytes=much)", `INVALID_CONFIG \| INVALID_REQUEST`, namesTheCause},
	{"IncrementalAlterConfigs", "an unknown operation|appending to an unknown key", `INVALID_(REQUEST|CONFIG) \| UNKNOWN_SERVER_ERROR`, namesTheCause},
	{"AlterPartitionAssignments", "cancelling for an? .* (topic|partition)", `UNKNOWN_TOPIC_OR_PARTITION \| NO_REASSIGNMENT_IN_PROGRESS`, namesTheCause},

	// The shape of an answer.
	{"CreateTopics|DeleteTopics|DescribeGroups", "a (topic|group) twice", `#2: absent \| present`, "repeating a name must not multiply the answer"},
	{"CreateTopics", "no time to wait", `Configs\[.*\]: present \| absent|(NumPartitions|ReplicationFactor): 1 \| -1|NONE \| REQUEST_TIMED_OUT`,
		"the topic is stored, so Gregor describes it, and reports a timeout only while it has no leader"},
	{"DeleteTopics", "a topic( twice)?", `TopicID: topic id \d \| \[0( 0)+\]`, "Gregor says which topic had the name"},
	{"DeleteTopics", "no name or id", `Topics\[""\]: present \| absent|Topics\[null\]: absent \| present`, "the refusal has an empty name, not a null one"},
}

const namesTheCause = "Gregor's error names the cause"

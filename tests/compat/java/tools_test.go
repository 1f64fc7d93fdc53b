//go:build compat

package java

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"gregor/tests/internal/probe"
	"gregor/tools/apache"
)

// toolbox is the command-line tools of one release of Apache Kafka, before one cluster.
type toolbox struct {
	cluster
	jars software
	// scala has the classes of the tools that the release had not yet rewritten in Java.
	scala map[string]string
}

func TestApacheTools(t *testing.T) {
	for _, release := range []struct {
		artifacts []apache.Artifact
		scala     map[string]string
	}{
		{[]apache.Artifact{apache.Kafka("kafka-tools", newest)}, nil},
		{[]apache.Artifact{apache.Kafka("kafka-tools", lastOf3), apache.Kafka("kafka_2.13", lastOf3)}, map[string]string{
			"ConsoleProducer": "kafka.tools.ConsoleProducer", "ConfigCommand": "kafka.admin.ConfigCommand", "AclCommand": "kafka.admin.AclCommand",
		}},
	} {
		t.Run(release.artifacts[0].Version, func(t *testing.T) {
			b := toolbox{startCluster(t, permissiveAuthorizer), fetch(t, release.artifacts...), release.scala}
			t.Run("topics", b.tryTopics)
			t.Run("configs", b.tryConfigs)
			t.Run("console", b.tryConsole)
			t.Run("groups", b.tryGroups)
			t.Run("offsets", b.tryOffsets)
			t.Run("placement", b.tryPlacement)
			t.Run("transactions", b.tryTransactions)
			t.Run("acls", b.tryACLs)
		})
	}
}

// tool runs the class behind one of Kafka's scripts. Its arguments are separated by spaces, and files follow them.
func (b toolbox) tool(t *testing.T, class, args string, files ...string) []string {
	t.Helper()
	return b.feedTool(t, "", class, args, files...)
}

func (b toolbox) feedTool(t *testing.T, input, class, args string, files ...string) []string {
	t.Helper()
	name, inScala := b.scala[class]
	if !inScala {
		name = "org.apache.kafka.tools." + class
	}
	return b.jars.feed(t, input, name, slices.Concat([]string{"--bootstrap-server", b.bootstrap()}, strings.Fields(args), files)...)
}

func (b toolbox) tryTopics(t *testing.T) {
	const topics = "TopicCommand"
	b.tool(t, topics, "--create --topic made --replica-assignment 0:1,2:0 --config retention.ms=1000000")
	b.tool(t, topics, "--alter --topic made --partitions 3 --replica-assignment 0:1,2:0,1:2")
	await(t, "the topic has grown", func() bool { return len(b.topics(t)["made"].Partitions) == 3 })
	b.awaitHealth(t)
	output := b.tool(t, topics, "--describe --topic made")
	shows(t, output, "PartitionCount: 3 ReplicationFactor: 2",
		"Partition: 0 Leader: 0 Replicas: 0,1 Isr: 0,1", "Partition: 1 Leader: 2 Replicas: 2,0 Isr: 2,0", "Partition: 2 Leader: 1 Replicas: 1,2 Isr: 1,2")
	probe.Equal(t, "retention.ms", b.setting(t, "made", "retention.ms"), "1000000")
	b.tool(t, topics, "--delete --topic made")
	await(t, "the topic is gone", func() bool { return !b.topics(t).Has("made") })
}

func (b toolbox) tryConfigs(t *testing.T) {
	const configs = "ConfigCommand"
	b.createTopics(t, "tuned")
	b.tool(t, configs, "--alter --topic tuned --add-config cleanup.policy=[compact,delete],segment.ms=600000")
	await(t, "the topic has the setting", func() bool { return b.setting(t, "tuned", "cleanup.policy") == "compact,delete" })
	shows(t, b.tool(t, configs, "--describe --topic tuned"), "cleanup.policy=compact,delete sensitive=false", "segment.ms=600000 sensitive=false")

	b.tool(t, configs, "--alter --broker 1 --add-config log.retention.ms=987654321")
	await(t, "the broker has the setting", func() bool {
		described, err := b.admin.DescribeBrokerConfigs(patiently(t), 1)
		probe.Must(t, err)
		return valueOf(t, described, "log.retention.ms") == "987654321"
	})
	shows(t, b.tool(t, configs, "--describe --broker 1 --all"), "log.retention.ms=987654321 sensitive=false", "broker.id=1 sensitive=false")

	b.tool(t, configs, "--alter --user alice --add-config producer_byte_rate=1024")
	b.tool(t, configs, "--alter --user alice --add-config SCRAM-SHA-256=[iterations=8192,password=secret]")
	shows(t, b.tool(t, configs, "--describe --user alice"), "'alice' are producer_byte_rate=1024.0", "'alice' are SCRAM-SHA-256=iterations=8192")
}

func (b toolbox) tryConsole(t *testing.T) {
	b.createTopics(t, "typed")
	var typed []string
	for i := range count {
		typed = append(typed, fmt.Sprintf("key %d\tvalue %d", i, i))
	}
	b.feedTool(t, text(typed), "ConsoleProducer", "--topic typed --property parse.key=true --compression-codec zstd")
	stored := b.read(t, "typed")
	sameInAnyOrder(t, "the topic", each(stored, func(r *kgo.Record) string { return string(r.Key) + "\t" + value(r) }), typed)

	printed := b.tool(t, "consumer.ConsoleConsumer", "--topic typed --group typists --from-beginning --max-messages "+strconv.Itoa(count)+
		" --property print.partition=true --property print.offset=true --property print.key=true")
	printed = slices.DeleteFunc(printed, func(line string) bool { return strings.Contains(line, "deprecated") })
	sameInAnyOrder(t, "what the consumer printed", printed, each(stored, func(r *kgo.Record) string {
		return fmt.Sprintf("Partition:%d\tOffset:%d\t%s\t%s", r.Partition, r.Offset, r.Key, r.Value)
	}))
	probe.Equal(t, "committed offsets", b.committed(t, "typists", "typed"), b.ends(t, "typed"))
}

func (b toolbox) tryGroups(t *testing.T) {
	const groups = "consumer.group.ConsumerGroupCommand"
	b.createTopics(t, "lagging")
	b.write(t, "lagging", numbered("record", 0, 30))
	b.tool(t, groups, "--group laggards --reset-offsets --topic lagging --to-offset 4 --execute")
	probe.Equal(t, "offsets after the reset", b.committed(t, "laggards", "lagging"), map[int32]int64{0: 4, 1: 4, 2: 4})

	member := b.connect(t, kgo.ConsumerGroup("laggards"), kgo.ConsumeTopics("lagging"), kgo.DisableAutoCommit())
	probe.Must(t, member.PollFetches(patiently(t)).Err())
	id, _ := member.GroupMetadata()
	shows(t, b.tool(t, groups, "--group laggards --describe"),
		"laggards lagging 0 4 10 6 "+id, "laggards lagging 1 4 10 6 "+id, "laggards lagging 2 4 10 6 "+id)
	shows(t, b.tool(t, groups, "--list --state stable"), "laggards Stable")
	member.Close()

	b.tool(t, groups, "--group laggards --delete-offsets --topic lagging:1")
	probe.Equal(t, "offsets after one is deleted", b.committed(t, "laggards", "lagging"), map[int32]int64{0: 4, 2: 4})
	b.tool(t, groups, "--group laggards --delete")
	probe.Equal(t, "offsets of the deleted group", b.committed(t, "laggards", "lagging"), map[int32]int64{})
}

func (b toolbox) tryOffsets(t *testing.T) {
	b.createTopics(t, "trimmed")
	b.write(t, "trimmed", numbered("record", 0, 30))
	want := slices.Delete(each(b.read(t, "trimmed"), whole), 10, 17)
	shows(t, b.tool(t, "DeleteRecordsCommand", "--offset-json-file", writeFile(t, `{"version":1,"partitions":[{"topic":"trimmed","partition":1,"offset":7}]}`)),
		"partition: trimmed-1 low_watermark: 7")
	sameLines(t, "what is left", each(b.read(t, "trimmed"), whole), want)
	sameLines(t, "log starts", b.tool(t, "GetOffsetShell", "--topic trimmed --time earliest"), []string{"trimmed:0:0", "trimmed:1:7", "trimmed:2:0"})
	sameLines(t, "log ends", b.tool(t, "GetOffsetShell", "--topic trimmed"), []string{"trimmed:0:10", "trimmed:1:10", "trimmed:2:10"})
}

// A partition is moved under a throttle, its leader is elected, and its files are found where they should be.
func (b toolbox) tryPlacement(t *testing.T) {
	const reassign, throttle = "reassign.ReassignPartitionsCommand", "leader.replication.throttled.replicas"
	b.tool(t, "TopicCommand", "--create --topic moved --replica-assignment 0:1,0:1,0:1")
	b.write(t, "moved", numbered("record", 0, count))
	want := each(b.read(t, "moved"), whole)
	first := func() kadm.PartitionDetail { return b.topics(t)["moved"].Partitions[0] }

	plan := writeFile(t, `{"version":1,"partitions":[{"topic":"moved","partition":0,"replicas":[2,0]}]}`)
	executed := b.tool(t, reassign, "--execute --throttle 1000000 --reassignment-json-file", plan)
	probe.Equal(t, throttle, b.setting(t, "moved", throttle), "0:0,0:1")
	await(t, "the partition has moved", func() bool { return slices.Equal(first().Replicas, []int32{2, 0}) })
	shows(t, b.tool(t, reassign, "--verify --reassignment-json-file", plan), "Reassignment of partition moved-0 is completed.")
	await(t, "the throttle is lifted", func() bool { return b.setting(t, "moved", throttle) == "" })

	probe.Equal(t, "the leader before the election", first().Leader, 0)
	b.tool(t, "LeaderElectionCommand", "--election-type preferred --topic moved --partition 0")
	await(t, "the new replica leads", func() bool { return first().Leader == 2 })
	sameLines(t, "the records", each(b.read(t, "moved"), whole), want)

	var report struct {
		Brokers []struct {
			Broker  int32
			LogDirs []struct {
				LogDir     string
				Partitions []struct {
					Partition string
					Size      int64
				}
			}
		}
	}
	output := b.tool(t, "LogDirsCommand", "--describe --topic-list moved")
	probe.Must(t, json.Unmarshal([]byte(output[len(output)-1]), &report))
	sizes := map[int32]int64{}
	for _, broker := range report.Brokers {
		dir := probe.Only(t, broker.LogDirs)
		probe.Equal(t, "log dir", dir.LogDir, b.LogDirs(broker.Broker)[0])
		for _, p := range dir.Partitions {
			if p.Partition == "moved-0" {
				sizes[broker.Broker] = p.Size
			}
		}
	}
	size := probe.Only(t, probe.Broker{Cluster: b.Cluster, ID: 2}.Segments(t, "moved")).Size
	probe.Equal(t, "sizes by broker", sizes, map[int32]int64{0: size, 2: size})

	// The tool printed a plan for the way back. That of 4.x names each replica's log dir.
	rollback := executed[slices.IndexFunc(executed, func(line string) bool { return strings.HasPrefix(line, "{") })]
	b.tool(t, reassign, "--execute --reassignment-json-file", writeFile(t, rollback))
	await(t, "the partition has moved back", func() bool { return slices.Equal(first().Replicas, []int32{0, 1}) })
	sameLines(t, "the records", each(b.read(t, "moved"), whole), want)
}

// An open transaction is found, and then aborted by force.
func (b toolbox) tryTransactions(t *testing.T) {
	const transactions = "TransactionsCommand"
	b.createTopics(t, "held")
	producer := b.connect(t, kgo.TransactionalID("holder"), kgo.TransactionTimeout(2*patience), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	probe.Must(t, producer.BeginTransaction())
	probe.Must(t, producer.ProduceSync(patiently(t), &kgo.Record{Topic: "held", Value: []byte("open")}).FirstErr())
	b.write(t, "held", []string{"behind"})
	id, epoch, err := producer.ProducerID(patiently(t))
	probe.Must(t, err)
	coordinator := b.admin.FindTxnCoordinators(patiently(t), "holder")["holder"].NodeID

	shows(t, b.tool(t, transactions, "list"), fmt.Sprintf("holder %d %d Ongoing", coordinator, id))
	shows(t, b.tool(t, transactions, "describe --transactional-id holder"),
		fmt.Sprintf("%d holder %d %d Ongoing %d", coordinator, id, epoch, 2*patience.Milliseconds()), "held-0")
	shows(t, b.tool(t, transactions, "describe-producers --topic held --partition 0"), fmt.Sprintf("%d %d -1 0", id, epoch))

	probe.Equal(t, "the last stable offset", offsets(t, b.admin.ListCommittedOffsets, "held")[0], 0)
	b.tool(t, transactions, "abort --topic held --partition 0 --start-offset 0")
	await(t, "the partition is released", func() bool { return maps.Equal(offsets(t, b.admin.ListCommittedOffsets, "held"), b.ends(t, "held")) })
	sameLines(t, "the committed records", each(b.read(t, "held"), value), []string{"behind"})
}

func (b toolbox) tryACLs(t *testing.T) {
	const acls, rule = "AclCommand", "--allow-principal User:bob --operation Write --topic secret- --resource-pattern-type prefixed"
	b.createTopics(t, "secret-plans")
	refused := func() bool {
		producer := b.connect(t)
		defer producer.Close()
		err := producer.ProduceSync(patiently(t), &kgo.Record{Topic: "secret-plans"}).FirstErr()
		if !errors.Is(err, kerr.TopicAuthorizationFailed) {
			probe.Must(t, err)
		}
		return err != nil
	}
	b.tool(t, acls, "--add "+rule)
	await(t, "only bob may write", refused)
	shows(t, b.tool(t, acls, "--list"), "name=secret-, patternType=PREFIXED)`:", "(principal=User:bob, host=*, operation=WRITE, permissionType=ALLOW)")
	b.tool(t, acls, "--remove --force "+rule)
	await(t, "anyone may write", func() bool { return !refused() })
}

package topics_test

import (
	"regexp"
	"strings"
	"testing"

	"gregor/broker/brokertest"
	"gregor/tools/cli/clitest"
	"gregor/tools/topics"
	"gregor/zkclient/zktest"
)

type tool struct {
	t      *testing.T
	target string
}

func (k tool) run(args string) clitest.Result {
	k.t.Helper()
	return clitest.Run(k.t, topics.Command(), "", strings.Fields(k.target+" "+args)...)
}

func (k tool) prints(args, want string) {
	k.t.Helper()
	if got := k.run(args).OK(k.t); got != want {
		k.t.Errorf("%s printed %q, want %q", args, got, want)
	}
}

var topicID = regexp.MustCompile(`TopicId: [\w-]{22}\t`)

// comesToPrint allows for the controller, which acts after a change in ZooKeeper.
func (k tool) comesToPrint(args, want string) {
	k.t.Helper()
	var got clitest.Result
	defer func() { k.t.Logf("%s last gave %+v", args, got) }()
	clitest.Eventually(k.t, want, func() bool {
		got = k.run(args)
		return got.Code == 0 && topicID.ReplaceAllString(got.Out, "TopicId: ID\t") == want
	})
}

func start(t *testing.T) (byBroker, byZooKeeper tool) {
	settings := map[string]string{"num.partitions": "2", "log.segment.bytes": "5000000", "delete.topic.enable": "true"}
	return toolsFor(t, brokertest.Start(t, brokertest.Options{Settings: settings}))
}

func toolsFor(t *testing.T, cluster *brokertest.Cluster) (byBroker, byZooKeeper tool) {
	return tool{t, "--bootstrap-server " + cluster.Addrs()[0]}, tool{t, "--zookeeper " + cluster.ZooKeeper()}
}

func eachWay(t *testing.T, test func(*testing.T, tool)) {
	t.Run("bootstrap-server", func(t *testing.T) { k, _ := start(t); test(t, k) })
	t.Run("zookeeper", func(t *testing.T) { _, k := start(t); test(t, k) })
}

func TestCreateDescribeAndGrow(t *testing.T) {
	eachWay(t, func(t *testing.T, k tool) {
		const (
			heading = "Topic: first\tTopicId: ID\tPartitionCount: 1\tReplicationFactor: 1\tConfigs: cleanup.policy=compact,delete,retention.ms=1000\n"
			row     = "\tTopic: first\tPartition: 0\tLeader: 0\tReplicas: 0\tIsr: 0\n"
		)
		k.prints("--list", "")
		k.prints("--create --topic first --partitions 1 --replication-factor 1 --config retention.ms=1000 --config cleanup.policy=compact,delete", "Created topic first.\n")
		k.prints("--create --topic plain --replica-assignment 0,0", "Created topic plain.\n")
		k.comesToPrint("--list", "first\nplain\n")
		k.comesToPrint("--describe --topic first", heading+row)
		k.comesToPrint("--describe --topics-with-overrides", heading)
		k.comesToPrint("--describe --under-replicated-partitions", "")
		k.comesToPrint("--describe --unavailable-partitions", "")

		k.prints("--alter --topic first --partitions 2 --replica-assignment 0,0", "Adding partitions succeeded!\n")
		k.comesToPrint("--describe --topic first",
			strings.Replace(heading, "Count: 1", "Count: 2", 1)+row+strings.Replace(row, "Partition: 0", "Partition: 1", 1))
		k.run("--alter --topic first --partitions 2").Fails(t, "only be increased")
	})
}

func TestTopicIsAPattern(t *testing.T) {
	eachWay(t, func(t *testing.T, k tool) {
		for _, topic := range []string{"log-b --partitions 3", "log-a --partitions 1", "catalog-a --partitions 1", "__consumer_offsets --partitions 1"} {
			k.run("--create --topic " + topic).OK(t)
		}
		k.comesToPrint("--list", "__consumer_offsets\ncatalog-a\nlog-a\nlog-b\n")
		k.prints("--list --exclude-internal", "catalog-a\nlog-a\nlog-b\n")
		k.prints("--list --topic log-.*", "log-a\nlog-b\n")
		k.prints("--list --topic log-b,catalog-a", "catalog-a\nlog-b\n")

		k.run("--alter --topic log-.* --partitions 2").Fails(t, "log-b")
		k.prints("--alter --topic .*-a --partitions 2", strings.Repeat("Adding partitions succeeded!\n", 2))
	})
}

func TestRefusalsByTheCluster(t *testing.T) {
	eachWay(t, func(t *testing.T, k tool) {
		k.run("--create --topic a.b --partitions 1").OK(t)
		k.prints("--create --topic a.b --partitions 1 --if-not-exists", "")
		k.prints("--describe --topic missing --if-exists", "")
		k.prints("--alter --topic missing --partitions 2 --if-exists", "")
		for args, want := range map[string]string{
			"--create --topic a.b --partitions 1":                          "already exists",
			"--create --topic a_b --partitions 1 --if-not-exists":          "a.b",
			"--create --topic bad! --partitions 1":                         "bad!",
			"--create --topic wide --partitions 1 --replication-factor 4":  "4",
			"--create --topic c --partitions 1 --config no.such=1":         "no.such",
			"--create --topic c --partitions 1 --config retention.ms=soon": "retention.ms",
			"--create --topic c --replica-assignment 0:0":                  "0",
			"--describe --topic missing":                                   "does not exist",
			"--alter --topic missing --partitions 2":                       "does not exist",
		} {
			k.run(args).Fails(t, want)
		}
		k.comesToPrint("--list", "a.b\n")
	})
}

func TestOverridesChangeThroughZooKeeper(t *testing.T) {
	byBroker, byZooKeeper := start(t)
	byBroker.run("--create --topic t --config retention.ms=1000").OK(t)
	byZooKeeper.prints("--alter --topic t --config max.message.bytes=2000 --delete-config retention.ms", "Updated config for topic \"t\".\n")
	byBroker.comesToPrint("--describe --topics-with-overrides",
		"Topic: t\tTopicId: ID\tPartitionCount: 2\tReplicationFactor: 1\tConfigs: max.message.bytes=2000\n")
	byZooKeeper.prints("--describe", byBroker.run("--describe").OK(t))
}

func TestMistakesAreCaughtBeforeDialling(t *testing.T) {
	addr := zktest.FreeAddr(t)
	for args, want := range map[string]string{
		"--list":                          "--bootstrap-server or --zookeeper",
		"B":                               "give --create or",
		"B Z --list":                      "cannot be used",
		"B --list --describe":             "cannot be used",
		"B --list --partitions 1":         "cannot be used",
		"B --list --topic (":              "--topic",
		"B --create":                      "give --topic",
		"Z --create --topic t":            "give --partitions",
		"B --create --topic t --config k": "key=value",
		"B --create --topic t --replica-assignment x": "not a broker id",
		"B --alter --topic t":                         "nothing to alter",
		"B --alter --partitions 2":                    "give --topic",
		"Z --alter --topic t --delete-config k=v":     "not one key",
		"B --delete":                                                "give --topic",
		"B --delete --topic t --partitions 1":                       "cannot be used",
		"B --list --at-min-isr-partitions":                          "cannot be used",
		"Z --describe --under-min-isr-partitions":                   "give --bootstrap-server",
		"B --list --command-config /no/such/file":                   "no file",
		"B --alter --topic t --partitions 3 --replica-assignment 0": "list all 3",
	} {
		expanded := strings.NewReplacer("B", "--bootstrap-server "+addr, "Z", "--zookeeper "+addr).Replace(args)
		t.Run(args, func(t *testing.T) { tool{t, ""}.run(expanded).Fails(t, want) })
	}
}

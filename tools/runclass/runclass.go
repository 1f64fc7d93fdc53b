// Package runclass is kafka-run-class.sh: it runs the command that stands for one of Kafka's Java classes.
package runclass

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"gregor/tools/cli"
)

// commands are keyed without the package, which has changed from one release to another.
var commands = map[string]string{
	"AclCommand":                            "acls",
	"BrokerApiVersionsCommand":              "broker-api-versions",
	"ConfigCommand":                         "configs",
	"ConsoleConsumer":                       "console-consumer",
	"ConsoleProducer":                       "console-producer",
	"ConsumerGroupCommand":                  "consumer-groups",
	"ConsumerOffsetChecker":                 "consumer-offset-checker",
	"ConsumerPerformance":                   "consumer-perf-test",
	"DeleteRecordsCommand":                  "delete-records",
	"DumpLogSegments":                       "dump-log",
	"GetOffsetShell":                        "get-offsets",
	"Kafka":                                 "server-start",
	"LeaderElectionCommand":                 "leader-election",
	"LogDirsCommand":                        "log-dirs",
	"MirrorMaker":                           "mirror-maker",
	"PreferredReplicaLeaderElectionCommand": "preferred-replica-election",
	"ProducerPerformance":                   "producer-perf-test",
	"QuorumPeerMain":                        "zookeeper-server-start",
	"ReassignPartitionsCommand":             "reassign-partitions",
	"ReplicaVerificationTool":               "replica-verification",
	"TopicCommand":                          "topics",
	"TransactionsCommand":                   "transactions",
	"ZkSecurityMigrator":                    "zookeeper-security-migration",
	"ZooKeeperMain":                         "zookeeper-shell",
	"ZooKeeperMainWithTlsSupportForKafka":   "zookeeper-shell",
	"ZooKeeperMainWrapper":                  "zookeeper-shell",
	"ZooKeeperServerMain":                   "zookeeper-server-start",
}

// packages are those of Kafka and ZooKeeper. Somebody else's class may share a name with theirs.
var packages = []string{"kafka.", "org.apache.kafka.", "org.apache.zookeeper."}

// Command returns the run-class command.
func Command() *cobra.Command {
	cmd := &cobra.Command{
		Use:                   "run-class [-daemon] [-name NAME] [-loggc] CLASS [ARGUMENT]...",
		Short:                 "Run the command that stands for one of Kafka's Java classes",
		Long:                  "These classes are known, in any of Kafka's or ZooKeeper's packages:\n",
		DisableFlagParsing:    true,
		DisableFlagsInUseLine: true,
		RunE:                  run,
	}
	for _, class := range slices.Sorted(maps.Keys(commands)) {
		cmd.Long += fmt.Sprintf("\n  %-38s %s", class, commands[class])
	}
	return cmd
}

func run(cmd *cobra.Command, args []string) error {
	var daemon bool
	for ; len(args) > 0 && strings.HasPrefix(args[0], "-"); args = args[1:] {
		switch strings.TrimLeft(args[0], "-") {
		case "daemon":
			daemon = true
		case "name":
			args = args[min(1, len(args)-1):]
		case "loggc":
		case "help", "h":
			return cmd.Help()
		default:
			return fmt.Errorf("unknown flag %q before the class; there is no JVM to take it, so leave it out", args[0])
		}
	}
	if len(args) == 0 {
		return errors.New("no class is named; see --help for those that are known")
	}
	name, err := commandFor(args[0])
	if err != nil {
		return err
	}
	line := append([]string{name}, args[1:]...)
	switch {
	case daemon && !strings.HasSuffix(name, "server-start"):
		return errors.New("-daemon is only for the servers; run a tool under nohup or a service manager")
	case daemon:
		line = append(line, "-daemon")
	case name == "zookeeper-shell" && len(line) > 1 && line[1] == "-server":
		line = slices.Delete(line, 1, 2)
	}
	return cli.Delegate(cmd, line)
}

func commandFor(class string) (string, error) {
	short := class[strings.LastIndexByte(class, '.')+1:]
	name, known := commands[short]
	if known && (short == class || slices.ContainsFunc(packages, func(p string) bool { return strings.HasPrefix(class, p) })) {
		return name, nil
	}
	return "", fmt.Errorf("no command stands for the class %q, and Java classes cannot be loaded; see --help for those that are known", class)
}

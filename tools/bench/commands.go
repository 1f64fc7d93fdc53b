package main

import (
	"context"
	"errors"
	"fmt"
	"regexp"

	"gregor/tools/apache"
)

// A command is a script of Gregor's, and the tool in each release of Kafka whose place it takes.
type command struct {
	name   string
	script string
	// forms are by release. One without the tool has none.
	forms map[string]form
	goal  commandGoal
	// errand runs a tool once, and fails unless it did its work.
	errand errand
}

// A form is how a release's script starts its tool. Gregor's script is given the same arguments.
type form struct {
	// class may be followed by what Kafka's script puts before the arguments.
	class string
	// args may name the variables of a workshop.
	args string
}

// A commandGoal is in wall time.
type commandGoal struct {
	// faster is Kafka's time over Gregor's.
	faster float64
	// millis is the most that Gregor may take, or zero for no limit.
	millis float64
}

type errand func(ctx context.Context, w *workshop, t tool) (sample, error)

var (
	instant = commandGoal{faster: 10, millis: 50}
	twice   = commandGoal{faster: 2}
)

const (
	toBroker    = "--bootstrap-server $BROKER "
	toZooKeeper = "--zookeeper $ZOOKEEPER "
	javaTools   = "org.apache.kafka.tools."
)

// forms returns those of the newest release and the oldest.
func forms(newest, oldest form) map[string]form {
	return map[string]form{apache.Releases[0].Version: newest, apache.Releases[1].Version: oldest}
}

func alike(newestClass, oldestClass, args string) map[string]form {
	return forms(form{newestClass, args}, form{oldestClass, args})
}

// offZooKeeper is for a tool that went to ZooKeeper, and now goes to a broker.
func offZooKeeper(newestClass, oldestClass, args string) map[string]form {
	return forms(form{newestClass, toBroker + args}, form{oldestClass, toZooKeeper + args})
}

var commands = []command{
	{"command-topics-list", "kafka-topics.sh",
		offZooKeeper(javaTools+"TopicCommand", "kafka.admin.TopicCommand", "--list"),
		instant, printing(`(?m)^orders$`, 1)},
	{"command-topics-describe", "kafka-topics.sh",
		offZooKeeper(javaTools+"TopicCommand", "kafka.admin.TopicCommand", "--describe --topic orders"),
		instant, printing(`Topic: orders\tPartition: \d\tLeader: 0\tReplicas: 0\tIsr: 0`, orderPartitions)},
	{"command-configs", "kafka-configs.sh",
		offZooKeeper("kafka.admin.ConfigCommand", "kafka.admin.ConfigCommand", "--describe --entity-type topics --entity-name orders"),
		instant, printing(`\sretention\.ms=86400000`, 1)},
	{"command-consumer-groups", "kafka-consumer-groups.sh",
		alike(javaTools+"consumer.group.ConsumerGroupCommand", "kafka.admin.ConsumerGroupCommand", toBroker+"--describe --group billing"),
		instant, printing(`orders +\d +\d +100 +(100|9\d) `, orderPartitions)},
	{"command-get-offsets", "kafka-get-offsets.sh",
		alike(javaTools+"GetOffsetShell", "kafka.tools.GetOffsetShell", "--broker-list $BROKER --topic orders --time -1"),
		instant, printing(`(?m)^orders:\d:100$`, orderPartitions)},
	{"command-reassign-verify", "kafka-reassign-partitions.sh",
		offZooKeeper(javaTools+"reassign.ReassignPartitionsCommand", "kafka.admin.ReassignPartitionsCommand", "--verify --reassignment-json-file "+planFile),
		instant, printing(`orders.0\]? (is )?complete`, 1)},
	{"command-log-dirs", "kafka-log-dirs.sh",
		map[string]form{apache.Releases[0].Version: {javaTools + "LogDirsCommand", toBroker + "--describe --topic-list orders"}},
		instant, printing(`"partition":"orders-\d","size":[1-9]`, orderPartitions)},
	{"command-api-versions", "kafka-broker-api-versions.sh",
		alike("kafka.admin.BrokerApiVersionsCommand", "kafka.admin.BrokerApiVersionsCommand", toBroker),
		instant, printing(`Produce\(0\): 0 to \d`, 1)},
	{"command-zookeeper-shell", "zookeeper-shell.sh",
		alike("org.apache.zookeeper.ZooKeeperMainWithTlsSupportForKafka -server", "org.apache.zookeeper.ZooKeeperMain -server", "$ZOOKEEPER ls /brokers/ids"),
		instant, printing(`(?m)^\[0\]$`, 1)},

	// Kafka's producers are faster with larger batches than their default.
	{"bulk-producer", "kafka-console-producer.sh",
		alike("kafka.tools.ConsoleProducer", "kafka.tools.ConsoleProducer",
			"--broker-list $BROKER --topic "+typedTopic+" --request-required-acks 1 --max-partition-memory-bytes "+largeBatchBytes),
		twice, produceLines},
	{"bulk-consumer", "kafka-console-consumer.sh",
		alike(javaTools+"consumer.ConsoleConsumer", "kafka.tools.ConsoleConsumer", toBroker+"--topic "+linesTopic+" --from-beginning --max-messages $RECORDS"),
		twice, consumeLines},
	{"bulk-dump-log", "kafka-dump-log.sh",
		alike("kafka.tools.DumpLogSegments", "kafka.tools.DumpLogSegments", "--deep-iteration --print-data-log --files $SEGMENT"),
		twice, dumpLines},
	{"bulk-mirror", "kafka-mirror-maker.sh",
		alike("kafka.tools.MirrorMaker", "kafka.tools.MirrorMaker", "--consumer.config "+sourceFile+" --producer.config "+targetFile+" --whitelist "+linesTopic),
		twice, mirrorLines},
}

// printing is the errand of a tool whose output must match a pattern so many times.
func printing(pattern string, times int) errand {
	wanted := regexp.MustCompile(pattern)
	return func(ctx context.Context, w *workshop, t tool) (sample, error) {
		s, output, err := w.runToEnd(ctx, t, nil)
		if got := len(wanted.FindAll(output, -1)); err == nil && got != times {
			err = fmt.Errorf("the output matches %s %d times in place of %d:\n%s", pattern, got, times, tail(output))
		}
		return s, err
	}
}

// A commandResult has Gregor's series on the arguments of one release, then that release's if it is a peer.
type commandResult struct {
	command command
	version string
	series  []series
}

// timeCommands returns the results that were finished, even after an error.
func (m *method) timeCommands(ctx context.Context, commands []command, f field) (results []commandResult, err error) {
	w := newWorkshop(f, m.shape.records)
	defer func() { err = errors.Join(err, w.close()) }()
	fmt.Fprintln(m.progress, "starting Gregor, for the tools")
	if err := w.open(ctx); err != nil {
		return nil, fmt.Errorf("preparing for the tools: %w", err)
	}
	peers := f.peers
	if len(peers) == 0 {
		peers = []*kafka{f.newest}
	}
	for _, c := range commands {
		for _, k := range peers {
			form, ok := c.forms[k.release.Version]
			if !ok {
				continue
			}
			tools := []tool{w.script(f.gregor, c.script, form)}
			if len(f.peers) > 0 {
				theirs, err := w.class(k, form)
				if err != nil {
					return results, err
				}
				tools = append(tools, theirs)
			}
			measured, err := m.timeCommand(ctx, c, w, tools)
			if err != nil {
				return results, err
			}
			results = append(results, commandResult{c, k.release.Version, measured})
		}
	}
	return results, nil
}

// timeCommand has no warm-up: every use of a tool starts a new JVM, and the median drops a run with cold files.
func (m *method) timeCommand(ctx context.Context, c command, w *workshop, tools []tool) ([]series, error) {
	measured := make([]series, len(tools))
	err := m.takeTurns(measured, func(i int, stage string) (sample, error) {
		s, err := c.errand(ctx, w, tools[i])
		if err != nil {
			return s, fmt.Errorf("%s of %s: %w", c.name, tools[i].maker, err)
		}
		fmt.Fprintf(m.progress, "%-23s %-15s %-8s %6.0f ms\n", c.name, tools[i].maker, stage, s.millis())
		return s, nil
	})
	return measured, err
}

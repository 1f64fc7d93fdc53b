package groups

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"gregor/protocol"
	"gregor/tools/cli"
	"gregor/tools/client"
	"gregor/tools/listing"
	"gregor/tools/offsets"
)

type checker struct {
	cmd                      *cobra.Command
	zooKeeper, group, topics string
	brokerInfo               bool
}

// CheckerCommand returns the consumer-offset-checker command.
func CheckerCommand() *cobra.Command {
	k := &checker{cmd: &cobra.Command{
		Use:   "consumer-offset-checker --zookeeper HOST:PORT --group GROUP [--topic TOPIC,...]",
		Short: "Show a group's lag, whether its offsets are in ZooKeeper or on the brokers",
		Args:  cli.MaxArgs(0),
	}}
	clientFlags := client.AdminFlags(k.cmd)
	clientFlags.Shorthand("socket.timeout.ms", "request.timeout.ms", "wait so many `milliseconds` for one answer")
	clientFlags.Shorthand("retry.backoff.ms", "retry.backoff.ms", "wait so many `milliseconds` before asking again")
	listing.Flag(k.cmd)
	flags := k.cmd.Flags()
	flags.StringVar(&k.zooKeeper, "zookeeper", "localhost:2181", "ZooKeeper, at `host:port,.../chroot`")
	flags.StringVar(&k.group, "group", "", "the group's `name`")
	flags.StringVar(&k.topics, "topic", "", "show these `topics`, rather than all that the group has read")
	flags.BoolVar(&k.brokerInfo, "broker-info", false, "also list the brokers that lead the partitions")

	k.cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if k.group == "" {
			return errors.New("give --group; see --help")
		}
		if err := cmp.Or(cli.Exclude(cmd, "zookeeper", "bootstrap-server"), cli.Exclude(cmd, "json", "broker-info")); err != nil {
			return err
		}
		return runOn(cmd, clientFlags, k.zooKeeper, !flags.Changed("bootstrap-server"), k.check)
	}
	return k.cmd
}

func (k *checker) check(ctx context.Context, c *cluster) error {
	committed, owners, err := k.find(ctx, c)
	if err != nil {
		return err
	}
	names := offsets.Topics(slices.AppendSeq(sortedPartitions(committed), maps.Keys(owners)))
	named := strings.FieldsFunc(k.topics, func(r rune) bool { return r == ',' || r == ' ' })
	if len(named) > 0 {
		names = named
	}
	layout, err := c.layout(ctx, names)
	if err != nil {
		return err
	}
	for _, topic := range named {
		if err := layout.Require(protocol.TopicPartition{Topic: topic}); err != nil {
			return err
		}
	}
	rows, outcome := c.measureLag(ctx, k.group, layout.Partitions(), committed, owners)
	if outcome != nil && ctx.Err() == nil {
		cli.Report(k.cmd, client.Explain(outcome))
		outcome = cli.ErrReported
	}
	var leaders string
	if k.brokerInfo {
		if leaders, err = leaderText(ctx, c, layout); err != nil {
			return err
		}
	}
	return finish(k.cmd, rows, outcome, func(rows []lagRow) string { return checkerText(rows) + leaders })
}

// find looks for the group in both stores. As in Kafka, an offset on the brokers beats one in ZooKeeper.
func (k *checker) find(ctx context.Context, c *cluster) (offsetMap, map[protocol.TopicPartition]member, error) {
	brokers, err := c.brokers(ctx)
	if err != nil {
		return nil, nil, err
	}
	stores := []store{brokerStore{brokers}}
	if c.session != nil {
		stores = []store{c.store, stores[0]}
	}
	committed, owners, exists := offsetMap{}, map[protocol.TopicPartition]member{}, false
	for _, store := range stores {
		groups, err := store.describe(ctx, []string{k.group})
		if err != nil {
			return nil, nil, err
		}
		if g := groups[0]; g.err != nil {
			return nil, nil, g.err
		} else if g.state == dead {
			continue
		}
		exists = true
		stored, err := store.committed(ctx, k.group)
		if err != nil {
			return nil, nil, err
		}
		maps.Copy(committed, stored)
		for p, m := range groups[0].owners() {
			m.id = cmp.Or(m.streams[p], m.id)
			owners[p] = m
		}
	}
	if !exists {
		return nil, nil, fmt.Errorf("group %q does not exist; see kafka-consumer-groups.sh --list", k.group)
	}
	return committed, owners, nil
}

func checkerText(rows []lagRow) string {
	return listing.Table(rows, " ", "\n",
		listing.Fixed("Group", 15, func(r lagRow) string { return r.Group }),
		listing.Fixed("Topic", 30, func(r lagRow) string { return r.Topic }),
		listing.Fixed("Pid", 3, func(r lagRow) string { return listing.Number(*r.Partition) }),
		listing.Fixed("Offset", 15, func(r lagRow) string { return listing.Optional(r.Offset, "-1") }),
		listing.Fixed("logSize", 15, func(r lagRow) string { return listing.Optional(r.End, "unknown") }),
		listing.Fixed("Lag", 15, func(r lagRow) string { return listing.Optional(r.Lag, "unknown") }),
		listing.Fixed("Owner", 0, func(r lagRow) string { return cmp.Or(r.ConsumerID, "none") }),
	)
}

func leaderText(ctx context.Context, c *cluster, layout offsets.Layout) (string, error) {
	leads := map[int32]bool{}
	for _, partition := range layout {
		leads[partition.Leader] = true
	}
	brokers, err := c.client.LiveBrokers(ctx)
	text := "BROKER INFO\n"
	for _, broker := range brokers {
		if leads[broker.NodeID] {
			text += fmt.Sprintf("%d -> %s:%d\n", broker.NodeID, broker.Host, broker.Port)
		}
	}
	return text, err
}

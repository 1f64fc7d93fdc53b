package brokers

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/conf"
	"gregor/tools/cli"
	"gregor/tools/client"
	"gregor/tools/manage"
)

type logDirOptions struct {
	cmd             *cobra.Command
	brokers, topics string
	onlyJSON        bool
}

// LogDirsCommand returns the log-dirs command.
func LogDirsCommand() *cobra.Command {
	o := &logDirOptions{cmd: &cobra.Command{
		Use:   "log-dirs --bootstrap-server HOST:PORT --describe [--broker-list IDS] [--topic-list NAMES]",
		Short: "Print the size of each replica in each broker's log dirs",
		Args:  cli.MaxArgs(0),
	}}
	cluster := client.AdminFlags(o.cmd)
	flags := o.cmd.Flags()
	flags.Bool("describe", false, "describe the log dirs")
	flags.StringVar(&o.brokers, "broker-list", "", "the brokers' `ids`, such as 0,1; by default all that are live")
	flags.StringVar(&o.topics, "topic-list", "", "the topics' `names`, such as first,second; by default all")
	flags.BoolVar(&o.onlyJSON, "json", false, "print the JSON without the two lines before it")
	o.cmd.RunE = func(*cobra.Command, []string) error {
		if err := cli.Require(o.cmd, "describe"); err != nil {
			return err
		}
		return cluster.Run(o.describe)
	}
	return o.cmd
}

// Kafka's JSON, with the fields in its order.
type (
	logDirsJSON struct {
		Brokers []brokerDirs `json:"brokers"`
		Version int          `json:"version"`
	}
	brokerDirs struct {
		Broker int32    `json:"broker"`
		Dirs   []logDir `json:"logDirs"`
	}
	logDir struct {
		Partitions []replicaSize `json:"partitions"`
		Error      *string       `json:"error"`
		Path       string        `json:"logDir"`
	}
	replicaSize struct {
		Partition string `json:"partition"`
		Size      int64  `json:"size"`
		OffsetLag int64  `json:"offsetLag"`
		IsFuture  bool   `json:"isFuture"`
	}
)

// offlineDirError is what Kafka's JSON has for a dir that is offline, and so what monitors look for.
const offlineDirError = "org.apache.kafka.common.errors.KafkaStorageException"

func (o *logDirOptions) describe(ctx context.Context, c *client.Client) error {
	brokers, err := o.chosenBrokers(ctx, c)
	if err != nil {
		return err
	}
	topics := conf.SplitList(o.topics)
	if err := checkTopics(ctx, c, topics); err != nil {
		return err
	}
	answers, err := askEach(ctx, c, brokers, func(ctx context.Context, broker kmsg.MetadataResponseBroker, via kmsg.Requestor) (brokerDirs, error) {
		response, err := kmsg.NewPtrDescribeLogDirsRequest().RequestWith(ctx, via)
		if err != nil {
			return brokerDirs{}, err
		}
		if len(response.Dirs) == 0 && response.ErrorCode == 0 { // which is how a denial looks before version 3
			return brokerDirs{}, kerr.ClusterAuthorizationFailed
		}
		return brokerDirs{broker.NodeID, describeDirs(response.Dirs, topics)}, kerr.ErrorForCode(response.ErrorCode)
	})
	text := cli.JSON(logDirsJSON{Brokers: append([]brokerDirs{}, answers...), Version: 1})
	if !o.onlyJSON {
		var ids []int32
		for _, answer := range answers {
			ids = append(ids, answer.Broker)
		}
		text = "Querying brokers for log directories information\nReceived log directory information from brokers " + cli.Join(ids, ",") + "\n" + text
	}
	return cmp.Or(cli.Print(o.cmd, text), err)
}

func (o *logDirOptions) chosenBrokers(ctx context.Context, c *client.Client) (chosen []kmsg.MetadataResponseBroker, err error) {
	live, err := c.LiveBrokers(ctx)
	if err != nil || o.brokers == "" {
		return live, err
	}
	ids, err := cli.ParseIDs("--broker-list", o.brokers)
	for _, id := range ids {
		i := slices.IndexFunc(live, func(b kmsg.MetadataResponseBroker) bool { return b.NodeID == id })
		if i < 0 {
			return nil, fmt.Errorf("broker %d is not live; start it, or take it out of --broker-list", id)
		}
		chosen = append(chosen, live[i])
	}
	return chosen, err
}

// checkTopics keeps a mistyped topic from seeming to take no space.
func checkTopics(ctx context.Context, c *client.Client, names []string) error {
	if len(names) == 0 {
		return nil
	}
	topics, err := c.Topics(ctx, names, false)
	for _, topic := range topics {
		if len(topic.Partitions) == 0 {
			return manage.UnknownTopic(*topic.Topic)
		}
	}
	return err
}

func describeDirs(dirs []kmsg.DescribeLogDirsResponseDir, topics []string) []logDir {
	described := make([]logDir, len(dirs))
	for i, dir := range dirs {
		described[i] = logDir{Path: dir.Dir, Partitions: []replicaSize{}}
		if dir.ErrorCode != 0 {
			described[i].Error = new(offlineDirError)
		}
		for _, topic := range dir.Topics {
			if len(topics) > 0 && !slices.Contains(topics, topic.Topic) {
				continue
			}
			for _, p := range topic.Partitions {
				described[i].Partitions = append(described[i].Partitions, replicaSize{fmt.Sprintf("%s-%d", topic.Topic, p.Partition), p.Size, p.OffsetLag, p.IsFuture})
			}
		}
	}
	return described
}

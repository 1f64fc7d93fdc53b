// Package records has the tools about the two ends of partitions: kafka-get-offsets.sh and kafka-delete-records.sh.
package records

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/protocol"
	"gregor/tools/cli"
	"gregor/tools/client"
	"gregor/tools/manage"
	"gregor/tools/offsets"
)

// DeleteCommand returns the delete-records command.
func DeleteCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "delete-records --bootstrap-server HOST:PORT --offset-json-file FILE",
		Short: "Delete the records of partitions below given offsets",
		Args:  cli.MaxArgs(0),
	}
	brokers := client.AdminFlags(cmd)
	file := cmd.Flags().String("offset-json-file", "", "a JSON `file` with each partition's first offset to keep, or -1 to keep none")
	cmd.RunE = func(*cobra.Command, []string) error {
		if err := cli.Require(cmd, "offset-json-file"); err != nil {
			return err
		}
		starts, err := readStarts(*file)
		if err != nil {
			return err
		}
		return brokers.Run(func(ctx context.Context, c *client.Client) error { return deleteRecords(ctx, cmd, c, starts) })
	}
	return cmd
}

func readStarts(file string) (map[protocol.TopicPartition]int64, error) {
	entries, err := manage.ReadEntries(file)
	starts := map[protocol.TopicPartition]int64{}
	for _, entry := range entries {
		if entry.Offset == nil || *entry.Offset < offsets.Latest {
			return nil, fmt.Errorf(`%s: %v needs an "offset": the first to keep, or -1 to keep none`, file, entry.Name())
		}
		starts[entry.Name()] = *entry.Offset
	}
	return starts, err
}

func deleteRecords(ctx context.Context, cmd *cobra.Command, c *client.Client, starts map[protocol.TopicPartition]int64) error {
	names := slices.SortedFunc(maps.Keys(starts), protocol.TopicPartition.Compare)
	failures, err := findUnled(ctx, c, names)
	if err != nil {
		return err
	}
	request := kmsg.NewPtrDeleteRecordsRequest()
	led := slices.DeleteFunc(slices.Clone(names), func(name protocol.TopicPartition) bool { return failures[name] != nil })
	for topic, numbers := range protocol.ByTopic(led) {
		wanted := kmsg.DeleteRecordsRequestTopic{Topic: topic}
		for _, number := range numbers {
			offset := starts[protocol.TopicPartition{Topic: topic, Partition: number}]
			wanted.Partitions = append(wanted.Partitions, kmsg.DeleteRecordsRequestTopicPartition{Partition: number, Offset: offset})
		}
		request.Topics = append(request.Topics, wanted)
	}
	lows := map[protocol.TopicPartition]int64{}
	var unanswered error
	for _, shard := range c.RequestSharded(ctx, request) {
		if unanswered = cmp.Or(unanswered, shard.Err); shard.Err != nil {
			continue
		}
		for _, topic := range shard.Resp.(*kmsg.DeleteRecordsResponse).Topics {
			for _, p := range topic.Partitions {
				if name := (protocol.TopicPartition{Topic: topic.Topic, Partition: p.Partition}); p.ErrorCode == 0 {
					lows[name] = p.LowWatermark
				} else {
					failures[name] = explainDeletion(p.ErrorCode)
				}
			}
		}
	}

	var table strings.Builder
	table.WriteString("Executing records delete operation\nRecords delete operation completed:\n")
	for _, name := range names {
		if low, deleted := lows[name]; deleted {
			fmt.Fprintf(&table, "partition: %v\tlow_watermark: %d\n", name, low)
		} else {
			failures[name] = cmp.Or(failures[name], unanswered, errLeftOut)
			fmt.Fprintf(&table, "partition: %v\terror: %v\n", name, client.Explain(failures[name]))
		}
	}
	return cmp.Or(failures.Err("the deletion"), cli.Print(cmd, table.String()))
}

func explainDeletion(code int16) error {
	cause, known := map[int16]string{
		kerr.OffsetOutOfRange.Code:      "the offset is past the partition's end; give -1 to delete every record",
		kerr.PolicyViolation.Code:       "the topic's cleanup.policy lacks delete; add it first",
		kerr.InvalidTopicException.Code: "the records of an internal topic cannot be deleted",
		kerr.RequestTimedOut.Code:       "the leader has deleted them, but not every live replica has yet",
	}[code]
	if !known {
		return kerr.ErrorForCode(code)
	}
	return client.Refusal(code, new(kerr.TypedErrorForCode(code).Message+": "+cause))
}

var errLeftOut = errors.New("the broker's answer leaves it out")

// findUnled returns the partitions that do not exist or have no leader, for which the client would go on waiting.
func findUnled(ctx context.Context, c *client.Client, names []protocol.TopicPartition) (manage.Failures, error) {
	layout, err := offsets.Look(ctx, c, offsets.Topics(names))
	failures := manage.Failures{}
	for _, name := range names {
		if err := layout.Require(name); err != nil {
			failures[name] = err
		} else if layout[name].Leader < 0 {
			failures[name] = kerr.LeaderNotAvailable
		}
	}
	return failures, err
}

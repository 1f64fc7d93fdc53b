package records

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"gregor/protocol"
	"gregor/tools/cli"
	"gregor/tools/client"
	"gregor/tools/listing"
	"gregor/tools/manage"
	"gregor/tools/offsets"
)

type offsetOptions struct {
	cmd     *cobra.Command
	brokers *client.Flags
	selector
	time string
	// segments is how many segments' offsets Kafka 0.11's --offsets asks for, or 0.
	segments int32
}

// OffsetsCommand returns the get-offsets command, which is also GetOffsetShell.
func OffsetsCommand() *cobra.Command {
	o := &offsetOptions{}
	o.cmd = &cobra.Command{
		Use:   "get-offsets --bootstrap-server HOST:PORT [--topic PATTERN] [--time TIME]",
		Short: "Print the offsets of partitions at their start, their end or a time",
		Args:  cli.MaxArgs(0),
		RunE:  func(*cobra.Command, []string) error { return o.run() },
	}
	o.brokers = client.AdminFlags(o.cmd)
	cli.Alias(o.cmd, "broker-list", "bootstrap-server")
	o.defineFlags(o.cmd)
	o.cmd.Flags().StringVar(&o.time, "time", "latest", "latest (-1), earliest (-2), or `milliseconds` since 1970 for the first record from then on")
	cli.IntFlag(o.cmd, &o.segments, "offsets", 1, "as in Kafka 0.11, print up to this many offsets at which segments begin, from --time backwards")
	o.cmd.Flags().String("max-wait-ms", "", "accepted, but has no effect")
	listing.Flag(o.cmd)
	return o.cmd
}

func (o *offsetOptions) run() error {
	time, err := parseTime(o.time)
	if err != nil {
		return err
	}
	patterns, err := o.patterns(o.cmd)
	if err != nil {
		return err
	}
	var options []kgo.Opt
	if o.segments > 0 {
		versions := kversion.Stable()
		versions.SetMaxKeyVersion(int16(kmsg.ListOffsets), 0) // the only one that lists segments
		options = append(options, kgo.MaxVersions(versions))
	}
	return o.brokers.Run(func(ctx context.Context, c *client.Client) error {
		layout, err := offsets.Look(ctx, c, nil)
		if err != nil {
			return err
		}
		names, err := o.match(patterns, layout.Partitions())
		if err != nil {
			return err
		}
		var rows []offsetRow
		if o.segments > 0 {
			rows, err = listSegments(ctx, c, names, time, o.segments)
		} else {
			rows, err = listOffsets(ctx, c, names, time)
		}
		return cmp.Or(listing.Print(o.cmd, rows, offsetLines), err)
	}, options...)
}

func parseTime(text string) (int64, error) {
	switch text {
	case "latest":
		return offsets.Latest, nil
	case "earliest", "earliest-local", "-4": // every record is local
		return offsets.Earliest, nil
	case "max-timestamp", "-3", "latest-tiered", "-5":
		return 0, errors.New("--time " + text + " is not supported: it needs a newer ListOffsets than Gregor has; give latest, earliest or a time")
	}
	time, err := strconv.ParseInt(text, 10, 64)
	if err != nil || time < offsets.Earliest {
		return 0, fmt.Errorf("--time is %q; give latest, earliest, or milliseconds since 1970", text)
	}
	return time, nil
}

type offsetRow struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
	// Offsets is given with --offsets, and begins with Offset.
	Offsets []int64 `json:"offsets,omitempty"`
}

// listOffsets, like Kafka, has no row for a partition with no record from that time on.
func listOffsets(ctx context.Context, c *client.Client, names []protocol.TopicPartition, time int64) (rows []offsetRow, err error) {
	found, err := offsets.List(ctx, c, names, offsets.Query{Time: time})
	for _, name := range names {
		if offset, ok := found[name]; ok && offset >= 0 {
			rows = append(rows, offsetRow{name.Topic, name.Partition, offset, nil})
		}
	}
	return rows, err
}

// listSegments needs a client that is held to version 0 of the request.
func listSegments(ctx context.Context, c *client.Client, names []protocol.TopicPartition, time int64, count int32) (rows []offsetRow, err error) {
	request := offsets.Query{Time: time}.Request(names)
	for _, topic := range request.Topics {
		for i := range topic.Partitions {
			topic.Partitions[i].MaxNumOffsets = count
		}
	}
	response, err := request.RequestWith(ctx, c)
	if response == nil {
		return nil, err
	}
	failures := manage.Failures{}
	for _, topic := range response.Topics {
		for _, p := range topic.Partitions {
			if p.ErrorCode != 0 {
				failures[protocol.TopicPartition{Topic: topic.Topic, Partition: p.Partition}] = kerr.ErrorForCode(p.ErrorCode)
			} else if len(p.OldStyleOffsets) > 0 {
				rows = append(rows, offsetRow{topic.Topic, p.Partition, p.OldStyleOffsets[0], p.OldStyleOffsets})
			}
		}
	}
	slices.SortFunc(rows, func(a, b offsetRow) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
	})
	return rows, cmp.Or(err, failures.Err("the look-up"))
}

func offsetLines(rows []offsetRow) string {
	var text strings.Builder
	for _, row := range rows {
		fmt.Fprintf(&text, "%s:%d:%s\n", row.Topic, row.Partition, cmp.Or(cli.Join(row.Offsets, ","), listing.Number(row.Offset)))
	}
	return text.String()
}

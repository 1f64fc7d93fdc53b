package groups

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"gregor/tools/cli"
	"gregor/tools/client"
	"gregor/tools/listing"
	"gregor/zkclient"
)

func (o *options) delete() (work, error) {
	if o.given("topic") {
		return o.deleteTopic()
	}
	if _, err := cli.OneOf(o.cmd, "group", "all-groups"); err != nil {
		return nil, err
	}
	return func(ctx context.Context, c *cluster) error {
		names, err := o.groupNames(ctx, c)
		if err != nil {
			return err
		}
		var deleted []string
		outcome := o.eachGroup(ctx, c, names, func(g group) error {
			if err := g.mustExist(); err != nil {
				return err
			}
			if err := c.store.delete(ctx, g.name); err != nil {
				return err
			}
			deleted = append(deleted, "'"+listing.Printable(g.name)+"'")
			return nil
		})
		return finish(o.cmd, deleted, outcome, o.deletedText)
	}, nil
}

func (o *options) deletedText(deleted []string) string {
	if len(deleted) > 0 && !o.given("zookeeper") {
		return "Deletion of requested consumer groups (" + strings.Join(deleted, ", ") + ") was successful.\n"
	}
	var lines strings.Builder
	for _, name := range deleted {
		lines.WriteString("Deleted all consumer group information for group " + name + " in zookeeper.\n")
	}
	return lines.String()
}

// deleteTopic removes one topic from groups in ZooKeeper: from those named, or from all that are inactive.
func (o *options) deleteTopic() (work, error) {
	if !o.given("zookeeper") {
		return nil, errors.New("--delete takes --topic only with --zookeeper; use --delete-offsets")
	}
	if len(o.topics) > 1 {
		return nil, errors.New("--delete takes one --topic")
	}
	topic := o.topics[0]
	return func(ctx context.Context, c *cluster) error {
		names, err := o.groupNames(ctx, c)
		if err != nil {
			return err
		}
		var lines []string
		outcome := o.eachGroup(ctx, c, names, func(g group) error {
			err := c.session.DeleteConsumedTopic(ctx, g.name, topic)
			absent, inUse := errors.Is(err, zkclient.ErrNotFound), errors.Is(err, zkclient.ErrGroupActive)
			switch {
			case !o.given("group") && (err == nil || absent || inUse):
				return nil
			case absent:
				return cmp.Or(g.mustExist(), fmt.Errorf("group %q has nothing of topic %q; see --describe", g.name, topic))
			case inUse:
				return active(g.name)
			case err == nil:
				lines = append(lines, fmt.Sprintf("Deleted consumer group information for group '%s' topic '%s' in zookeeper.\n", g.name, topic))
			}
			return err
		})
		if !o.given("group") && outcome == nil {
			return cli.Print(o.cmd, "Deleted consumer group information for all inactive consumer groups for topic '"+topic+"' in zookeeper.\n")
		}
		return finish(o.cmd, lines, outcome, func(lines []string) string { return strings.Join(lines, "") })
	}, cli.Exclude(o.cmd, "group", "all-groups")
}

type deletedOffset struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Status    string `json:"status"`
}

func (o *options) deleteOffsets() (work, error) {
	if o.several() || !o.given("topic") {
		return nil, errors.New("--delete-offsets needs one --group, and --topic")
	}
	scope, err := parseScope(o.topics)
	return func(ctx context.Context, c *cluster) error {
		partitions, err := scope.partitions(ctx, c)
		if err != nil {
			return err
		}
		var rows []deletedOffset
		outcome := o.eachGroup(ctx, c, o.groups, func(g group) error {
			if err := g.mustExist(); err != nil {
				return err
			}
			outcomes, err := brokerStore{c.client}.deleteOffsets(ctx, g.name, partitions)
			if err != nil {
				return err
			}
			var first error
			for _, p := range partitions {
				status := "Successful"
				if err := client.Explain(outcomes[p.Topic][p.Partition]); err != nil {
					if errors.Is(err, kerr.GroupSubscribedToTopic) {
						err = errors.New("the group is reading the topic; stop its consumers first")
					}
					status, first = "Error: "+err.Error(), cmp.Or(first, fmt.Errorf("cannot delete the offset of %s: %w", p, err))
				}
				rows = append(rows, deletedOffset{p.Topic, p.Partition, status})
			}
			return first
		})
		return finish(o.cmd, rows, outcome, func(rows []deletedOffset) string {
			return "\n" + listing.Table(rows, " ", "\n",
				listing.Fixed("TOPIC", 30, func(r deletedOffset) string { return r.Topic }),
				listing.Fixed("PARTITION", 15, func(r deletedOffset) string { return listing.Number(r.Partition) }),
				listing.Fixed("STATUS", 15, func(r deletedOffset) string { return r.Status }))
		})
	}, err
}

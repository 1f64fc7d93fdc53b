package reassign

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"gregor/conf"
	"gregor/protocol"
	"gregor/tools/cli"
	"gregor/tools/manage"
	"gregor/tools/reassign/balance"
)

type drainer struct {
	*mover
	leaving       []int32
	undo, narrows bool
}

// DrainCommand returns the drain command.
func DrainCommand() *cobra.Command {
	d := &drainer{mover: newMover(&cobra.Command{
		Use:   "drain BROKER... --bootstrap-server HOST:PORT [--execute | --dry-run] [--throttle BYTES]",
		Short: "Move every replica off brokers, so that they can be removed",
	})}
	d.cmd.Flags().BoolVar(&d.narrows, "reduce-replication-factor", false, "let partitions lose replicas for which no broker is left")
	d.cmd.Flags().BoolVar(&d.undo, "undo", false, "let drained brokers be given replicas again")
	d.cmd.RunE = func(_ *cobra.Command, args []string) (err error) {
		if len(args) == 0 {
			return errors.New("no broker is named; give its id, as in gregor drain 3")
		}
		if d.leaving, err = cli.ParseIDs("the list of brokers", strings.Join(args, ",")); err != nil {
			return err
		}
		if err := cli.Exclude(d.cmd, "undo", "dry-run", "json", "throttle", "reduce-replication-factor"); err != nil {
			return err
		}
		if d.undo {
			return d.run(d.readmit)
		}
		return d.run(d.drain)
	}
	return d.cmd
}

func (d *drainer) drain(ctx context.Context) error {
	p, err := d.proposeEvacuation(ctx)
	if err != nil {
		return err
	}
	if proceed, err := d.present(ctx, p); !proceed {
		return err
	}
	// The record comes first, so that no new topic lands on the brokers meanwhile.
	if err := d.record(ctx, manage.Change{Set: map[string]string{conf.BrokerDrained: "true"}}); err != nil {
		return err
	}
	for {
		if err := d.carryOut(ctx, p); err != nil {
			return err
		}
		if len(p.changes) > 0 {
			if err := d.elect(ctx, p.changes.Partitions()); err != nil {
				return err
			}
		}
		// One that was created before the record, or by hand, is moved too.
		if p, err = d.proposeEvacuation(ctx); err != nil {
			return err
		}
		if len(p.changes) == 0 {
			break
		}
	}
	// A move that somebody else began may still need its copy on these brokers.
	if _, err := d.awaitOthers(ctx, p); err != nil {
		return err
	}
	for _, id := range d.leaving {
		d.say("Broker %d holds no replicas, and can be stopped.", id)
	}
	return nil
}

func (d *drainer) readmit(ctx context.Context) error {
	if err := d.record(ctx, manage.Change{Remove: []string{conf.BrokerDrained}}); err != nil {
		return err
	}
	for _, id := range d.leaving {
		d.say("Broker %d may be given replicas again; gregor rebalance gives it its share.", id)
	}
	return nil
}

// record makes a change on each of the brokers.
func (d *drainer) record(ctx context.Context, change manage.Change) error {
	changes := slices.Repeat([]manage.Change{change}, len(d.leaving))
	for i, id := range d.leaving {
		changes[i].Resource = manage.Broker(id)
	}
	return d.cluster.Alter(ctx, changes...)
}

// proposeEvacuation refuses a plan that loses replicas unasked, or so many that acks=all writes would fail.
func (d *drainer) proposeEvacuation(ctx context.Context) (proposal, error) {
	p, err := d.propose(ctx, balance.Evacuate, d.leaving)
	if err == nil {
		err = d.cluster.CheckNoTopicHidden(ctx, p.layout.Live())
	}
	narrowed := p.narrowed()
	if err != nil || len(narrowed) == 0 {
		return p, err
	}
	left := len(p.usable)
	if !d.narrows {
		return p, fmt.Errorf("%d broker%s would be left, too few for the replicas of %s; start another, or add --reduce-replication-factor",
			left, plural(left), manage.Abridge(narrowed))
	}
	var topics []manage.Resource
	for topic := range protocol.ByTopic(narrowed) {
		topics = append(topics, manage.Topic(topic))
	}
	described, err := d.cluster.Describe(ctx, topics...)
	for topic, settings := range described {
		for _, setting := range settings {
			if setting.Name != "min.insync.replicas" || setting.Value == nil {
				continue
			}
			if least, _ := strconv.Atoi(*setting.Value); least > left {
				return p, fmt.Errorf("%v has min.insync.replicas=%d, and would refuse writes with %d replica%s; lower it first with kafka-configs.sh",
					topic, least, left, plural(left))
			}
		}
	}
	return p, err
}

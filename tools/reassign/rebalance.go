package reassign

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"gregor/tools/cli"
	"gregor/tools/manage"
	"gregor/tools/reassign/balance"
	"gregor/zkclient"
)

// RebalanceCommand returns the rebalance command.
func RebalanceCommand() *cobra.Command {
	m := newMover(&cobra.Command{
		Use:   "rebalance --bootstrap-server HOST:PORT [--execute | --dry-run] [--throttle BYTES]",
		Short: "Even out replicas and leaders over the brokers, with the fewest moves",
		Args:  cli.MaxArgs(0),
	})
	m.cmd.RunE = func(*cobra.Command, []string) error { return m.run(m.rebalance) }
	return m.cmd
}

func (m *mover) rebalance(ctx context.Context) error {
	p, err := m.propose(ctx, balance.Even, nil)
	if err != nil {
		return err
	}
	if narrowed := p.narrowed(); len(narrowed) > 0 {
		return fmt.Errorf("the brokers that are not drained are too few for the replicas of %s; start another, or finish with gregor drain", manage.Abridge(narrowed))
	}
	misled := slices.ContainsFunc(p.layout.Names(), func(name zkclient.TopicPartition) bool { return p.layout.Partitions[name].Leader != p.before[name][0] })
	if len(p.changes) == 0 && !misled {
		m.dryRun = true // there is nothing to ask about
	}
	if proceed, err := m.present(ctx, p); !proceed {
		return err
	}
	if err := m.carryOut(ctx, p); err != nil {
		return err
	}
	if err := m.elect(ctx, nil); err != nil {
		return err
	}
	m.say("The cluster is balanced.")
	return nil
}

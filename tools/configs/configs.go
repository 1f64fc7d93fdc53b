// Package configs is kafka-configs.sh. Through ZooKeeper it prints the lines of
// Kafka 0.11, and through brokers those of Kafka 3.9.
package configs

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"slices"

	"github.com/spf13/cobra"

	"gregor/tools/cli"
	"gregor/tools/client"
	"gregor/tools/listing"
	"gregor/tools/manage"
	"gregor/zkclient"
)

type options struct {
	cmd    *cobra.Command
	target *client.Target

	types       []string
	names       []zkclient.EntityName
	add, remove []string
	addFile     string
	all         bool
}

// Command returns the configs command.
func Command() *cobra.Command {
	o := &options{}
	o.cmd = &cobra.Command{
		Use:   "configs (--bootstrap-server HOST:PORT | --zookeeper HOST:PORT) (--describe | --alter) --entity-type topics|brokers|users|clients",
		Short: "Show and change the settings of topics and brokers, quotas and SCRAM passwords",
		Args:  o.checkArgs,
		RunE:  func(*cobra.Command, []string) error { return o.run() },
	}
	o.target = client.TargetFlags(o.cmd)
	flags := o.cmd.Flags()
	flags.Bool("describe", false, "show the settings that were made on an entity, or on each of its type")
	flags.Bool("alter", false, "change an entity's settings")
	flags.BoolVar(&o.all, "all", false, "with --describe, show inherited settings too")
	o.defineEntityFlags()
	flags.StringArrayVar(&o.add, "add-config", nil, "settings to make, as `k1=v1,k2=[v1,v2]`; for a password, SCRAM-SHA-256=[password=...]")
	flags.StringVar(&o.addFile, "add-config-file", "", "a properties `file` of settings to make")
	flags.StringArrayVar(&o.remove, "delete-config", nil, "settings to remove, as `k1,k2`")
	flags.Bool("force", false, "accepted, but has no effect")
	listing.Flag(o.cmd)
	return o.cmd
}

var secretWords = regexp.MustCompile(`(?i)passw|scram|secret|jaas`)

// mayHoldSecret reports that errors must quote nothing from --add-config.
func (o *options) mayHoldSecret() bool { return slices.ContainsFunc(o.add, secretWords.MatchString) }

func (o *options) checkArgs(cmd *cobra.Command, args []string) error {
	if len(args) > 0 && (o.mayHoldSecret() || slices.ContainsFunc(args, secretWords.MatchString)) {
		return errors.New("unexpected argument, which is not shown as it may be part of a password; put the value of --add-config in single quotes")
	}
	return cli.MaxArgs(0)(cmd, args)
}

func (o *options) run() error {
	action, err := cli.OneOf(o.cmd, "describe", "alter")
	if err != nil {
		return err
	}
	parts, err := o.parts()
	if err = cmp.Or(err, cli.Exclude(o.cmd, "describe", "add-config", "add-config-file", "delete-config"), cli.Exclude(o.cmd, "alter", "all", "json")); err != nil {
		return err
	}
	named := !slices.ContainsFunc(parts, func(p part) bool { return !p.name.IsSet() })
	switch {
	case action == "alter" && !named:
		return errors.New("--alter needs one entity; give each --entity-type an --entity-name or, for its default, --entity-default")
	case action == "alter" && parts[0].isClient():
		return o.alterClient(parts)
	case parts[0].isClient():
		return o.describeClients(parts)
	}
	resource, err := parts[0].resource()
	if err != nil {
		return err
	}
	if action == "describe" {
		return o.describeResources(resource, named)
	}
	change := manage.Change{Resource: resource}
	if change.Set, change.Remove, err = o.settings(); err != nil {
		return err
	}
	return manage.Run(o.target, func(ctx context.Context, cluster manage.Cluster) error { return o.alter(ctx, cluster, change) })
}

// describeResources describes a topic or broker or, unless it is named, all of its kind.
func (o *options) describeResources(resource manage.Resource, named bool) error {
	if o.all && o.target.IsZooKeeper() {
		return errors.New("ZooKeeper does not know the brokers' files; give --bootstrap-server with --all")
	}
	return manage.Run(o.target, func(ctx context.Context, cluster manage.Cluster) (err error) {
		resources := []manage.Resource{resource}
		if !named {
			if resources, err = cluster.Resources(ctx, resource.Kind); err != nil {
				return err
			}
		}
		return o.describe(ctx, cluster, resources)
	})
}

// oldName words an entity as Kafka 0.11 does.
func oldName(r manage.Resource) string {
	switch {
	case r.IsTopic():
		return "topic '" + r.Name + "'"
	case r.Name == "":
		return "default brokers"
	}
	return "brokers '" + r.Name + "'"
}

// newName words an entity as Kafka 3.9 does.
func newName(r manage.Resource) string {
	switch {
	case r.IsTopic():
		return "topic " + r.Name
	case r.Name == "":
		return "brokers in the cluster"
	}
	return "broker " + r.Name
}

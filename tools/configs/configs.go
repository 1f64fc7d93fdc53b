// Package configs is kafka-configs.sh. Through ZooKeeper it prints the lines of
// Kafka 0.11, and through brokers those of Kafka 3.9.
package configs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/controller/admin"
	"gregor/tools/cli"
	"gregor/tools/client"
	"gregor/tools/listing"
	"gregor/tools/manage"
)

const noQuotas = "Gregor has no users or quotas yet; only topics and brokers have settings"

type options struct {
	cmd    *cobra.Command
	target *client.Target

	types, names  []string
	topic, broker string
	add, remove   []string
	addFile       string
	all           bool
}

// Command returns the configs command.
func Command() *cobra.Command {
	o := &options{}
	o.cmd = &cobra.Command{
		Use:   "configs (--bootstrap-server HOST:PORT | --zookeeper HOST:PORT) (--describe | --alter) --entity-type topics|brokers",
		Short: "Show and change the settings of topics and brokers",
		Args:  cli.MaxArgs(0),
		RunE:  func(*cobra.Command, []string) error { return o.run() },
	}
	o.target = client.TargetFlags(o.cmd)
	flags := o.cmd.Flags()
	flags.Bool("describe", false, "show the settings that were made on an entity, or on each of its type")
	flags.Bool("alter", false, "change an entity's settings")
	flags.BoolVar(&o.all, "all", false, "with --describe, show inherited settings too")
	// Kafka takes these twice for a user's client, which deserves a better answer than "given twice".
	flags.StringArrayVar(&o.types, "entity-type", nil, "`topics` or brokers")
	flags.StringArrayVar(&o.names, "entity-name", nil, "the topic's `name`, or the broker's id")
	flags.Bool("entity-default", false, "the default of all brokers, in place of --entity-name")
	flags.StringVar(&o.topic, "topic", "", "short for --entity-type topics --entity-name `name`")
	flags.StringVar(&o.broker, "broker", "", "short for --entity-type brokers --entity-name `id`")
	flags.Bool("broker-defaults", false, "short for --entity-type brokers --entity-default")
	flags.StringArrayVar(&o.add, "add-config", nil, "settings to make, as `k1=v1,k2=[v1,v2]`")
	flags.StringVar(&o.addFile, "add-config-file", "", "a properties `file` of settings to make")
	flags.StringArrayVar(&o.remove, "delete-config", nil, "settings to remove, as `k1,k2`")
	flags.Bool("force", false, "accepted, but has no effect")
	listing.Flag(o.cmd)
	for _, name := range []string{"user", "user-defaults", "client", "client-defaults", "ip", "ip-defaults", "client-metrics"} {
		cli.Refuse(o.cmd, name, noQuotas)
	}
	cli.Refuse(o.cmd, "broker-logger", "Gregor has no log4j loggers")
	return o.cmd
}

func (o *options) run() error {
	action, err := cli.OneOf(o.cmd, "describe", "alter")
	if err != nil {
		return err
	}
	resource, named, err := o.entity()
	if err = cmp.Or(err, cli.Exclude(o.cmd, "describe", "add-config", "add-config-file", "delete-config"), cli.Exclude(o.cmd, "alter", "all", "json")); err != nil {
		return err
	}
	if action == "describe" {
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
	if !named {
		return errors.New("--alter needs one entity; give --entity-name or, for all brokers, --entity-default")
	}
	change, err := o.change(resource)
	if err != nil {
		return err
	}
	return manage.Run(o.target, func(ctx context.Context, cluster manage.Cluster) error { return o.alter(ctx, cluster, change) })
}

// entity returns the resource that the flags name or, if they name none, only its kind.
func (o *options) entity() (resource manage.Resource, named bool, err error) {
	way, err := cli.OneOf(o.cmd, "entity-type", "topic", "broker", "broker-defaults")
	if err != nil {
		return resource, false, err
	}
	kind, names, isDefault := "brokers", o.names, len(cli.Given(o.cmd, "entity-default", "broker-defaults")) > 0
	switch way {
	case "entity-type":
		kind, err = strings.Join(o.types, " and "), cli.Exclude(o.cmd, "entity-name", "entity-default")
	case "topic":
		kind, names = "topics", []string{o.topic}
	case "broker":
		names = []string{o.broker}
	}
	if way != "entity-type" {
		err = cli.Exclude(o.cmd, way, "entity-name", "entity-default")
	}
	switch {
	case strings.Contains(kind, "user") || strings.Contains(kind, "client") || kind == "ips":
		return resource, false, fmt.Errorf("--entity-type %s is not supported: %s", kind, noQuotas)
	case kind != "topics" && kind != "brokers":
		return resource, false, fmt.Errorf("--entity-type is %q; give topics or brokers", kind)
	case err != nil:
		return resource, false, err
	case len(names) > 1:
		return resource, false, errors.New("--entity-name is given twice; give it once")
	case len(names) == 1 && names[0] == "":
		// A variable that a script forgot to set must not come to mean every broker.
		return resource, false, errors.New("the entity's name is empty; give one or, for all brokers, --entity-default")
	case kind == "topics" && isDefault:
		return resource, false, errors.New("topics take their defaults from the brokers; give --entity-type brokers, and keys such as log.retention.ms")
	case kind == "topics" && len(names) == 1:
		return manage.Topic(names[0]), true, nil
	case kind == "topics":
		return manage.Resource{Kind: kmsg.ConfigResourceTypeTopic}, false, nil
	}
	id, err := admin.BrokerNamed(strings.Join(names, ""))
	return manage.Broker(id), isDefault || len(names) == 1, err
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

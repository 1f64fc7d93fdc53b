// Package acls is kafka-acls.sh. Through ZooKeeper it prints the lines of Kafka 0.11, and
// through brokers those of Kafka 3.9. Either way it grants what Kafka 3.9 would.
package acls

import (
	"cmp"

	"github.com/spf13/cobra"

	"gregor/tools/cli"
	"gregor/tools/client"
	"gregor/tools/listing"
)

type options struct {
	cmd     *cobra.Command
	target  *client.Target
	wording wording
}

// Command returns the acls command.
func Command() *cobra.Command {
	o := &options{}
	o.cmd = &cobra.Command{
		Use:   "acls (--bootstrap-server HOST:PORT | --authorizer-properties zookeeper.connect=HOST:PORT) (--list | --add | --remove)",
		Short: "Show and change who may do what",
		Args:  cli.MaxArgs(0),
		RunE:  func(*cobra.Command, []string) error { return o.run() },
	}
	o.target = client.TargetFlags(o.cmd)
	flags := o.cmd.Flags()
	flags.StringArray("authorizer-properties", nil, "`zookeeper.connect=host:port`, which is the same as --zookeeper")
	flags.String("authorizer", "", "the `class` of Kafka's own authorizer; no other is supported")
	cli.Refuse(o.cmd, "zk-tls-config-file", "Gregor does not speak TLS to ZooKeeper")

	flags.Bool("list", false, "show the ACLs of the named resources, or of all")
	flags.Bool("add", false, "add ACLs")
	flags.Bool("remove", false, "remove ACLs; without a principal, all of a resource's")
	flags.Bool("force", false, "remove without asking")
	flags.StringArray("principal", nil, "with --list, show only the ACLs of this `principal`; repeatable")
	listing.Flag(o.cmd)

	for _, r := range resourceFlags {
		flags.StringArray(r.flag, nil, r.usage+", or * for all; repeatable")
	}
	flags.Bool("cluster", false, "the cluster itself")
	flags.String("resource-pattern-type", "literal", "how to take names: `literal` or prefixed; with --list and --remove also any, or match for all ACLs that bear on a name")

	for _, p := range permissionFlags {
		flags.StringArray(p.verb+"-principal", nil, "a `principal` to "+p.verb+", as User:NAME or User:* for all; repeatable")
		flags.StringArray(p.verb+"-host", nil, "an IP `address` from which to "+p.verb+" them, rather than from all; repeatable")
	}
	flags.StringArray("operation", nil, "an `operation`, rather than All; repeatable: "+operationNames(nil))
	flags.Bool("producer", false, "Write, Describe and Create on the topics, and Write and Describe on the transactional ids")
	flags.Bool("idempotent", false, "with --producer, IdempotentWrite on the cluster too")
	flags.Bool("consumer", false, "Read and Describe on the topics, and Read on the groups")
	return o.cmd
}

func (o *options) run() error {
	action, err := cli.OneOf(o.cmd, "list", "add", "remove")
	if err != nil {
		return err
	}
	if err := cmp.Or(o.checkFlags(action), o.chooseRoute()); err != nil {
		return err
	}
	resources, err := o.resources()
	if err != nil {
		return err
	}
	if action == "list" {
		return o.list(resources)
	}
	changes, err := o.changes(resources)
	if err != nil {
		return err
	}
	if action == "add" {
		return o.add(changes, resources)
	}
	return o.remove(changes, resources)
}

func (o *options) given(names ...string) bool { return len(cli.Given(o.cmd, names...)) > 0 }

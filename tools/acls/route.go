package acls

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/sirupsen/logrus"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/broker/security/acl"
	"gregor/conf"
	"gregor/tools/cli"
	"gregor/tools/client"
	"gregor/zkclient"
)

// cluster is implemented by brokers and by zooKeeper. After an error, some changes may have been made.
type cluster interface {
	describe(context.Context, acl.Filter) ([]acl.Listing, error)
	create(context.Context, []acl.Binding) error
	delete(context.Context, []acl.Filter) error
}

// chooseRoute turns Kafka's flags for an authorizer into --zookeeper.
func (o *options) chooseRoute() error {
	flags := o.cmd.Flags()
	if _, err := cli.OneOf(o.cmd, "bootstrap-server", "authorizer-properties", "zookeeper"); err != nil && (o.given("authorizer-properties") || !o.given("command-config")) {
		return err
	}
	if err := cmp.Or(cli.Exclude(o.cmd, "authorizer", "bootstrap-server"), cli.Exclude(o.cmd, "authorizer-properties", "command-config")); err != nil {
		return err
	}
	if class := flags.Lookup("authorizer"); class.Changed && !slices.Contains(conf.AuthorizerClasses, class.Value.String()) {
		return fmt.Errorf("--authorizer is %q, and Java classes cannot be loaded; leave it out for Kafka's ACLs in ZooKeeper", class.Value)
	}
	properties, err := cli.KeyValues("authorizer-properties", o.values("authorizer-properties"))
	if err != nil {
		return err
	}
	connect, named := properties["zookeeper.connect"]
	if len(properties) > 0 && !named {
		return errors.New("--authorizer-properties has no zookeeper.connect; give zookeeper.connect=host:port")
	}
	if delete(properties, "zookeeper.connect"); len(properties) > 0 {
		cli.Warn(o.cmd, "these --authorizer-properties have no effect: %s", strings.Join(slices.Sorted(maps.Keys(properties)), ", "))
	}
	if named {
		err = flags.Set("zookeeper", connect)
	}
	if o.wording = newWording; o.target.IsZooKeeper() {
		o.wording = oldWording
	}
	return err
}

// withCluster runs work, which may be the first ever in ZooKeeper.
func (o *options) withCluster(work func(context.Context, cluster) error) error {
	run := func() error {
		return o.target.Run(
			func(ctx context.Context, c *client.Client) error { return work(ctx, brokers{c}) },
			func(ctx context.Context, session *zkclient.Session) error { return work(ctx, newZooKeeper(session)) })
	}
	if o.given("add") {
		return o.target.CreatingChroot(run)
	}
	return run()
}

// zooKeeper does in the tool what a broker does for a request.
type zooKeeper struct {
	session *zkclient.Session
	store   *acl.Store
}

func newZooKeeper(session *zkclient.Session) zooKeeper {
	silent := logrus.New()
	silent.SetOutput(io.Discard)
	return zooKeeper{session, acl.NewStore(silent)}
}

func (z zooKeeper) describe(ctx context.Context, filter acl.Filter) ([]acl.Listing, error) {
	if err := z.store.CatchUp(ctx, z.session); err != nil {
		return nil, err
	}
	return z.store.Describe(filter)
}

func (z zooKeeper) create(ctx context.Context, bindings []acl.Binding) error {
	return cmp.Or(z.store.Create(ctx, z.session, bindings)...)
}

func (z zooKeeper) delete(ctx context.Context, filters []acl.Filter) (err error) {
	for _, deletion := range z.store.Delete(ctx, z.session, filters) {
		err = cmp.Or(err, deletion.Err)
		for _, match := range deletion.Matches {
			err = cmp.Or(err, match.Err)
		}
	}
	return err
}

type brokers struct{ client *client.Client }

func (b brokers) describe(ctx context.Context, f acl.Filter) (listings []acl.Listing, err error) {
	request := kmsg.DescribeACLsRequest{
		ResourceType: f.Type, ResourcePatternType: f.Pattern, ResourceName: f.Name,
		Principal: f.Principal, Host: f.Host, Operation: f.Operation, PermissionType: f.Permission,
	}
	response, err := request.RequestWith(ctx, b.client)
	if err != nil {
		return nil, err
	}
	for _, r := range response.Resources {
		listing := acl.Listing{Resource: acl.Resource{Type: r.ResourceType, Pattern: r.ResourcePatternType, Name: r.ResourceName}}
		for _, e := range r.ACLs {
			listing.Entries = append(listing.Entries, acl.Entry{Principal: e.Principal, Host: e.Host, Operation: e.Operation, Permission: e.PermissionType})
		}
		listings = append(listings, listing)
	}
	return listings, client.Refusal(response.ErrorCode, response.ErrorMessage)
}

func (b brokers) create(ctx context.Context, bindings []acl.Binding) error {
	var request kmsg.CreateACLsRequest
	for _, a := range bindings {
		request.Creations = append(request.Creations, kmsg.CreateACLsRequestCreation{
			ResourceType: a.Type, ResourcePatternType: a.Pattern, ResourceName: a.Name,
			Principal: a.Principal, Host: a.Host, Operation: a.Operation, PermissionType: a.Permission,
		})
	}
	response, err := request.RequestWith(ctx, b.client)
	if err != nil {
		return err
	}
	for _, result := range response.Results {
		err = cmp.Or(err, client.Refusal(result.ErrorCode, result.ErrorMessage))
	}
	return err
}

func (b brokers) delete(ctx context.Context, filters []acl.Filter) error {
	var request kmsg.DeleteACLsRequest
	for _, f := range filters {
		request.Filters = append(request.Filters, kmsg.DeleteACLsRequestFilter{
			ResourceType: f.Type, ResourcePatternType: f.Pattern, ResourceName: f.Name,
			Principal: f.Principal, Host: f.Host, Operation: f.Operation, PermissionType: f.Permission,
		})
	}
	response, err := request.RequestWith(ctx, b.client)
	if err != nil {
		return err
	}
	for _, result := range response.Results {
		err = cmp.Or(err, client.Refusal(result.ErrorCode, result.ErrorMessage))
		for _, match := range result.MatchingACLs {
			err = cmp.Or(err, client.Refusal(match.ErrorCode, match.ErrorMessage))
		}
	}
	return err
}

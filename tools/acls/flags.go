package acls

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/broker/security"
	"gregor/broker/security/acl"
	"gregor/tools/cli"
	"gregor/zkclient"
)

var resourceFlags = []struct {
	flag, usage string
	kind        kmsg.ACLResourceType
}{
	{"topic", "a topic's `name`", kmsg.ACLResourceTypeTopic},
	{"group", "a consumer group's `name`", kmsg.ACLResourceTypeGroup},
	{"transactional-id", "a transactional `id`", kmsg.ACLResourceTypeTransactionalId},
	{"delegation-token", "a delegation token's `id`", kmsg.ACLResourceTypeDelegationToken},
	{"user-principal", "a `principal` as the resource of token operations", kmsg.ACLResourceTypeUser},
}

var permissionFlags = []struct {
	verb       string
	permission kmsg.ACLPermissionType
}{{"allow", kmsg.ACLPermissionTypeAllow}, {"deny", kmsg.ACLPermissionTypeDeny}}

// roles are what --producer, --idempotent and --consumer stand for.
var roles = map[string]map[kmsg.ACLResourceType][]kmsg.ACLOperation{
	"producer": {
		kmsg.ACLResourceTypeTopic:           {kmsg.ACLOperationWrite, kmsg.ACLOperationDescribe, kmsg.ACLOperationCreate},
		kmsg.ACLResourceTypeTransactionalId: {kmsg.ACLOperationWrite, kmsg.ACLOperationDescribe},
	},
	"idempotent": {kmsg.ACLResourceTypeCluster: {kmsg.ACLOperationIdempotentWrite}},
	"consumer": {
		kmsg.ACLResourceTypeTopic: {kmsg.ACLOperationRead, kmsg.ACLOperationDescribe},
		kmsg.ACLResourceTypeGroup: {kmsg.ACLOperationRead},
	},
}

// needs lists, for a flag, others of which one must come with it. Without a principal Kafka
// ignores hosts, operations and roles, so that --remove takes every ACL of the resource.
var needs = [][]string{
	{"principal", "list"}, {"json", "list"},
	{"idempotent", "producer"}, {"producer", "topic"}, {"consumer", "topic"}, {"consumer", "group"},
	{"producer", "allow-principal"}, {"consumer", "allow-principal"},
	{"allow-host", "allow-principal"}, {"deny-host", "deny-principal"},
	{"operation", "allow-principal", "deny-principal", "list"}, {"add", "allow-principal", "deny-principal"},
}

func (o *options) checkFlags(action string) error {
	err := cmp.Or(
		cli.Exclude(o.cmd, "list", "producer", "consumer", "allow-principal", "allow-host", "deny-principal", "deny-host"),
		cli.Exclude(o.cmd, "producer", "operation", "deny-principal"), cli.Exclude(o.cmd, "consumer", "operation", "deny-principal"))
	if !o.given("producer") {
		err = cmp.Or(err, cli.Exclude(o.cmd, "consumer", "cluster", "transactional-id"))
	}
	for _, need := range needs {
		if err == nil && o.given(need[0]) && !o.given(need[1:]...) {
			err = fmt.Errorf("--%s needs --%s; see --help", need[0], strings.Join(need[1:], " or --"))
		}
	}
	for _, principal := range slices.Concat(o.values("principal"), o.values("allow-principal"), o.values("deny-principal")) {
		err = cmp.Or(err, acl.CheckPrincipal(principal))
	}
	if action == "list" && o.given("operation") {
		cli.Warn(o.cmd, "--operation has no effect with --list")
	}
	return err
}

// values returns the distinct values of a repeatable flag in order, trimmed as by Kafka, or else the defaults.
func (o *options) values(flag string, defaults ...string) (values []string) {
	for _, value := range o.cmd.Flags().Lookup(flag).Value.(pflag.SliceValue).GetSlice() {
		values = append(values, strings.TrimSpace(value))
	}
	if len(values) == 0 {
		return defaults
	}
	slices.Sort(values)
	return slices.Compact(values)
}

// resources returns those that the flags name, in order. Their pattern may be a filter's.
func (o *options) resources() (resources []acl.Resource, err error) {
	typed := o.cmd.Flags().Lookup("resource-pattern-type").Value.String()
	pattern, err := kmsg.ParseACLResourcePatternType(typed)
	if err != nil {
		return nil, fmt.Errorf("--resource-pattern-type is %q; give literal, prefixed, any or match", typed)
	}
	for _, r := range resourceFlags {
		for _, name := range o.values(r.flag) {
			if name == "" {
				return nil, fmt.Errorf("--%s is empty; give a name, or * for all", r.flag)
			}
			resources = append(resources, acl.Resource{Type: r.kind, Pattern: pattern, Name: name})
		}
	}
	switch isLiteral := pattern == kmsg.ACLResourcePatternTypeLiteral; {
	case o.given("idempotent"), o.given("cluster") && isLiteral:
		resources = append(resources, acl.Resource{Type: kmsg.ACLResourceTypeCluster, Pattern: kmsg.ACLResourcePatternTypeLiteral, Name: acl.ClusterName})
	case o.given("cluster") && len(resources) == 0:
		return nil, errors.New("the cluster's ACLs are always literal; leave out --resource-pattern-type")
	case o.given("cluster"):
		cli.Warn(o.cmd, "--cluster has no effect unless --resource-pattern-type is literal")
	}
	slices.SortFunc(resources, acl.Resource.Compare)
	return resources, nil
}

// change is the entries to add to a resource or to remove from it. For a removal, none means all.
type change struct {
	acl.Resource
	entries []acl.Entry
}

func (o *options) changes(resources []acl.Resource) (changes []change, err error) {
	if len(resources) == 0 {
		return nil, errors.New("no resource is named; give --topic, --group, --cluster, --transactional-id, --delegation-token or --user-principal")
	}
	for _, r := range resources {
		operations, err := o.operations(r.Type)
		if err != nil {
			return nil, err
		}
		if len(operations) == 0 {
			cli.Warn(o.cmd, "%s is left as it is: the role has no ACLs for it", o.wording.resource(r))
			continue
		}
		changes = append(changes, change{r, o.entries(operations)})
	}
	return changes, nil
}

// operations returns those that the flags mean for one type of resource.
func (o *options) operations(kind kmsg.ACLResourceType) (operations []kmsg.ACLOperation, err error) {
	if given := cli.Given(o.cmd, "producer", "idempotent", "consumer"); len(given) > 0 {
		for _, role := range given {
			operations = append(operations, roles[role][kind]...)
		}
		return operations, nil
	}
	supported := func(operation kmsg.ACLOperation) bool { return acl.Supports(kind, operation) }
	for _, typed := range o.values("operation", "All") {
		operation, err := kmsg.ParseACLOperation(typed)
		if err != nil || !supported(operation) {
			return nil, fmt.Errorf("%q is not an operation on a %s; give one of %s", typed, zkclient.ACLWord(kind), operationNames(supported))
		}
		operations = append(operations, operation)
	}
	return operations, nil
}

// operationNames lists all operations if keep is nil.
func operationNames(keep func(kmsg.ACLOperation) bool) string {
	var names []string
	for _, operation := range zkclient.ACLOperations {
		if keep == nil || keep(operation) {
			names = append(names, zkclient.ACLWord(operation))
		}
	}
	return strings.Join(names, ", ")
}

func (o *options) entries(operations []kmsg.ACLOperation) (entries []acl.Entry) {
	for _, p := range permissionFlags {
		for _, principal := range o.values(p.verb + "-principal") {
			for _, host := range o.values(p.verb+"-host", acl.Wildcard) {
				for _, operation := range operations {
					entries = append(entries, acl.Entry{Principal: principal, Host: host, Operation: operation, Permission: p.permission})
				}
			}
		}
	}
	slices.SortFunc(entries, acl.Entry.Compare)
	return slices.Compact(entries)
}

// warnOfUnmatchableHosts is needed because brokers compare hosts as text.
func (o *options) warnOfUnmatchableHosts() {
	for _, host := range slices.Concat(o.values("allow-host"), o.values("deny-host")) {
		if _, err := netip.ParseAddr(host); err != nil && host != acl.Wildcard {
			cli.Warn(o.cmd, "the host %q will match no client; give one IP address, not a name or a range", host)
		} else if spelled := security.JavaHost(host); spelled != host {
			cli.Warn(o.cmd, "the host %q will match no client; write it as %s", host, spelled)
		}
	}
}

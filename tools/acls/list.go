package acls

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"gregor/broker/security/acl"
	"gregor/tools/cli"
	"gregor/tools/listing"
	"gregor/zkclient"
)

func (o *options) list(named []acl.Resource) error {
	return o.withCluster(func(ctx context.Context, c cluster) error { return o.show(ctx, c, named) })
}

func filterFor(r acl.Resource) acl.Filter {
	filter := acl.Everything
	filter.Type, filter.Pattern, filter.Name = r.Type, r.Pattern, &r.Name
	return filter
}

// show prints the ACLs of the named resources, or of all. One that cannot be read fails it, after the rest.
func (o *options) show(ctx context.Context, c cluster, named []acl.Resource) (err error) {
	var found []acl.Listing
	if len(named) == 0 {
		if found, err = c.describe(ctx, acl.Everything); err != nil {
			return err
		}
	}
	for _, r := range named {
		listings, err := c.describe(ctx, filterFor(r))
		if err != nil {
			return err
		}
		if len(listings) == 0 && o.wording.listsEmpty && slices.Contains(zkclient.ACLPatterns, r.Pattern) {
			listings = []acl.Listing{{Resource: r}}
		}
		found = append(found, listings...)
	}
	slices.SortFunc(found, func(a, b acl.Listing) int { return a.Compare(b.Resource) })
	found = slices.CompactFunc(found, func(a, b acl.Listing) bool { return a.Resource == b.Resource })

	var unreadable error
	found = slices.DeleteFunc(found, func(l acl.Listing) bool {
		if l.Err != nil {
			cli.Report(o.cmd, fmt.Errorf("%w; brokers close %s to all but super users until it is repaired or deleted", l.Err, o.wording.resource(l.Resource)))
			unreadable = cli.ErrReported
		}
		return l.Err != nil
	})
	principals := o.values("principal")
	return cmp.Or(listing.Print(o.cmd, rows(found, principals), func([]row) string { return o.text(found, principals) }), unreadable)
}

func (o *options) text(found []acl.Listing, principals []string) string {
	var text strings.Builder
	for _, principal := range principals {
		fmt.Fprintf(&text, "ACLs for principal `%s`\n", listing.Printable(principal))
		for _, l := range found {
			if own := slices.DeleteFunc(slices.Clone(l.Entries), func(e acl.Entry) bool { return e.Principal != principal }); len(own) > 0 {
				text.WriteString(o.wording.block("Current", l.Resource, own))
			}
		}
	}
	if len(principals) == 0 {
		for _, l := range found {
			text.WriteString(o.wording.block("Current", l.Resource, l.Entries))
		}
	}
	return text.String()
}

type row struct {
	ResourceType   string `json:"resourceType"`
	PatternType    string `json:"patternType"`
	Name           string `json:"name"`
	Principal      string `json:"principal"`
	Host           string `json:"host"`
	Operation      string `json:"operation"`
	PermissionType string `json:"permissionType"`
}

func rows(found []acl.Listing, principals []string) (rows []row) {
	for _, l := range found {
		for _, e := range l.Entries {
			if len(principals) == 0 || slices.Contains(principals, e.Principal) {
				rows = append(rows, row{l.Type.String(), l.Pattern.String(), l.Name, e.Principal, e.Host, e.Operation.String(), e.Permission.String()})
			}
		}
	}
	return rows
}

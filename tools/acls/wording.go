package acls

import (
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/broker/security/acl"
	"gregor/tools/listing"
	"gregor/zkclient"
)

// wording is how one release of Kafka prints ACLs.
type wording struct {
	resource func(acl.Resource) string
	entry    func(acl.Entry) string
	// selection is what a question calls the resource.
	selection string
	// listsEmpty says that a resource which was asked for is listed even if it has no ACLs.
	listsEmpty bool
}

// oldWording is that of Kafka 0.11, with prefixes as Kafka 2.0 added them.
var oldWording = wording{
	resource: func(r acl.Resource) string {
		if r.Pattern == kmsg.ACLResourcePatternTypeLiteral {
			return zkclient.ACLWord(r.Type) + ":" + listing.Printable(r.Name)
		}
		return fmt.Sprintf("%s:%v:%s", zkclient.ACLWord(r.Type), r.Pattern, listing.Printable(r.Name))
	},
	entry: func(e acl.Entry) string {
		return fmt.Sprintf("%s has %s permission for operations: %s from hosts: %s",
			listing.Printable(e.Principal), zkclient.ACLWord(e.Permission), zkclient.ACLWord(e.Operation), listing.Printable(e.Host))
	},
	selection:  "resource",
	listsEmpty: true,
}

// newWording is that of Kafka 3.9.
var newWording = wording{
	resource: func(r acl.Resource) string {
		return fmt.Sprintf("ResourcePattern(resourceType=%v, name=%s, patternType=%v)", r.Type, listing.Printable(r.Name), r.Pattern)
	},
	entry: func(e acl.Entry) string {
		return fmt.Sprintf("(principal=%s, host=%s, operation=%v, permissionType=%v)", listing.Printable(e.Principal), listing.Printable(e.Host), e.Operation, e.Permission)
	},
	selection: "resource filter",
}

func (w wording) lines(entries []acl.Entry) string {
	lines := make([]string, len(entries))
	for i, e := range entries {
		lines[i] = "\t" + w.entry(e)
	}
	slices.Sort(lines)
	return "\n " + strings.Join(lines, "\n") + " \n"
}

func (w wording) block(title string, r acl.Resource, entries []acl.Entry) string {
	return fmt.Sprintf("%s ACLs for resource `%s`: %s\n", title, w.resource(r), w.lines(entries))
}

func (w wording) question(c change) string {
	what := "delete all ACLs for"
	if len(c.entries) > 0 {
		what = "remove ACLs: " + w.lines(c.entries) + " from"
	}
	return fmt.Sprintf("Are you sure you want to %s %s `%s`? (y/n)\n", what, w.selection, w.resource(c.Resource))
}

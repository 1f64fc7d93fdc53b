package conf

import (
	"fmt"
	"slices"
	"strings"
)

// AuthorizerClasses are the names under which Kafka's authorizer on ZooKeeper has been known.
var AuthorizerClasses = []string{"kafka.security.authorizer.AclAuthorizer", "kafka.security.auth.SimpleAclAuthorizer"}

var authorizerSettings = []setting{
	{name: "authorizer.class.name", kind: word,
		doc: "With " + strings.Join(AuthorizerClasses, " or ") + ", ACLs are enforced. Any other class stops the start.",
		refusal: &refusal{
			asks: func(class string) bool { return class != "" && !slices.Contains(AuthorizerClasses, class) },
			why:  "Java classes cannot be loaded, so this authorizer's rules would not be enforced; for ACLs in ZooKeeper, give " + AuthorizerClasses[0],
		}},
	{name: "super.users", kind: principals,
		doc: "Principals that may do everything, whatever the ACLs say."},
	{name: "allow.everyone.if.no.acl.found", kind: boolean, def: "false",
		doc: "Whether a resource that no ACL bears on is open to all, or to super users only."},
}

// principals are split only for an authorizer: as in Kafka, a broker without one starts whatever they are.
var principals = simple(TypeString, "principals, as User:a;User:b", func(text string) (string, bool) { return text, true })

// Authorizer says whether ACLs are enforced, and who is above them.
type Authorizer struct {
	Enabled                   bool
	SuperUsers                []string
	AllowEveryoneIfNoACLFound bool
}

func (r *reader) resolveAuthorizer(b *Broker) (err error) {
	b.Authorizer = Authorizer{Enabled: r.text("authorizer.class.name") != "", AllowEveryoneIfNoACLFound: r.bool("allow.everyone.if.no.acl.found")}
	b.Authorizer.SuperUsers, err = splitPrincipals(r.text("super.users"))
	switch superUsers := r.given["super.users"]; {
	case superUsers.value != "" && !b.Authorizer.Enabled:
		r.warn(superUsers.remark("without authorizer.class.name, every client may do everything"))
	case err != nil:
		return superUsers.errorf("%v", err)
	case strings.Contains(strings.ReplaceAll(superUsers.value, " ", ""), ",User:"):
		r.warn(superUsers.remark("a comma is part of a principal's name; separate principals with semicolons"))
	}
	return nil
}

// splitPrincipals splits at semicolons, since the name in a certificate has commas.
func splitPrincipals(text string) (split []string, err error) {
	for principal := range strings.SplitSeq(text, ";") {
		if principal = strings.TrimSpace(principal); strings.Contains(principal, ":") {
			split = append(split, principal)
		} else if principal != "" {
			return nil, fmt.Errorf("%q has no type; write it as User:NAME", principal)
		}
	}
	return split, nil
}

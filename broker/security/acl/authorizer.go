// Package acl decides what a client may do, from the ACLs that Kafka keeps in ZooKeeper.
//
// A Store mirrors the ACLs and changes them. An Authorizer answers from its Store's copy.
package acl

import (
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/time/rate"

	"gregor/broker/security"
	"gregor/conf"
)

// A client can be denied far faster than a log should grow.
const (
	denialLogInterval = 100 * time.Millisecond
	denialLogBurst    = 100
)

// Authorizer is safe for concurrent use. A nil one allows everything, and one whose
// Store has not been loaded allows nothing but to super users.
type Authorizer struct {
	*Store
	superUsers   map[security.Principal]bool
	allowUnruled bool

	denialLog *rate.Limiter
	unlogged  atomic.Int64
}

// NewAuthorizer returns an Authorizer with an empty Store.
func NewAuthorizer(settings conf.Authorizer, logger logrus.FieldLogger) *Authorizer {
	a := &Authorizer{
		Store: NewStore(logger), superUsers: map[security.Principal]bool{}, allowUnruled: settings.AllowEveryoneIfNoACLFound,
		denialLog: rate.NewLimiter(rate.Every(denialLogInterval), denialLogBurst),
	}
	for _, principal := range settings.SuperUsers {
		a.superUsers[security.Principal(principal)] = true
	}
	return a
}

// Allows reports whether a client may do something. It takes no lock and allocates nothing.
func (a *Authorizer) Allows(client security.Client, operation kmsg.ACLOperation, resource kmsg.ACLResourceType, name string) bool {
	return a.permitted(client, resource, name).has(operation)
}

// Authorize is Allows for what a client has asked for by name. It logs a denial.
func (a *Authorizer) Authorize(client security.Client, operation kmsg.ACLOperation, resource kmsg.ACLResourceType, name string) bool {
	if a.Allows(client, operation, resource, name) {
		return true
	}
	if !a.denialLog.Allow() {
		a.unlogged.Add(1)
		return false
	}
	logger := a.logger
	if unlogged := a.unlogged.Swap(0); unlogged > 0 {
		logger = logger.WithField("unlogged", unlogged)
	}
	logger.Infof("%.300q at %s is denied %v on %v %.300q", client.Principal, client.Host, operation, resource, name)
	return false
}

// Operations returns what a client may do with a resource, as the bit field of a response.
func (a *Authorizer) Operations(client security.Client, resource kmsg.ACLResourceType, name string) int32 {
	return int32(a.permitted(client, resource, name) & supported[resource])
}

// AllowsAny reports whether some name of this type could be open to a client. As in Kafka, no operation implies another here.
func (a *Authorizer) AllowsAny(client security.Client, operation kmsg.ACLOperation, resource kmsg.ACLResourceType) bool {
	if a.exempts(client) {
		return true
	}
	x := a.indexFor(resource)
	// The empty prefix is every name.
	if x == nil || x.judge(client, Resource{Type: resource, Pattern: prefixed}).denied.has(operation) {
		return false
	}
	return a.allowUnruled || x.grantsAny(client, operation, resource)
}

func (a *Authorizer) permitted(client security.Client, resource kmsg.ACLResourceType, name string) operations {
	if a.exempts(client) {
		return everyOperation
	}
	x := a.indexFor(resource)
	if x == nil {
		return 0
	}
	v := x.judge(client, Resource{Type: resource, Pattern: literal, Name: name})
	if !v.ruled && a.allowUnruled {
		return everyOperation
	}
	return v.allowed.withImplied() &^ v.denied
}

func (a *Authorizer) exempts(client security.Client) bool {
	return a == nil || a.superUsers[client.Principal]
}

// indexFor returns nil before the first load, and for what is no type of resource.
func (a *Authorizer) indexFor(resource kmsg.ACLResourceType) *index {
	if resource < kmsg.ACLResourceTypeTopic || resource > kmsg.ACLResourceTypeUser {
		return nil
	}
	return a.current.Load()
}

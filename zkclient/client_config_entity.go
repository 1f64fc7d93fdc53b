package zkclient

import (
	"cmp"
	"fmt"
	"net/url"
	"strings"
)

// defaultEntity names the znode of a default. Escaping keeps any real name from being spelled so.
const defaultEntity = "<default>"

// EntityName is one part of a ClientEntity: a name, the default, or as the zero value nothing.
type EntityName struct {
	Name    string
	Default bool
}

// DefaultName stands for each user, or each client id, that has no config of its own.
var DefaultName = EntityName{Default: true}

// IsSet reports whether n is a name or the default.
func (n EntityName) IsSet() bool { return n != EntityName{} }

// Compare puts nothing before the default, and the default before names.
func (n EntityName) Compare(other EntityName) int {
	if n.Name == other.Name {
		return strings.Compare(n.znode(), other.znode())
	}
	return strings.Compare(n.Name, other.Name)
}

// javaEscapes turns Go's escaping of a query into that of Kafka's Sanitizer.
var javaEscapes = strings.NewReplacer("+", "%20", "~", "%7E")

func (n EntityName) znode() string {
	switch {
	case n.Default:
		return defaultEntity
	case n.Name == "." || n.Name == "..":
		return strings.Repeat("%2E", len(n.Name)) // no znode can have these names
	}
	return javaEscapes.Replace(url.QueryEscape(n.Name))
}

// parseEntityName accepts only the spelling that znode gives, so that no entity has two znodes.
func parseEntityName(znode string) (EntityName, bool) {
	if znode == defaultEntity {
		return DefaultName, true
	}
	name, err := url.QueryUnescape(znode)
	n := EntityName{Name: name}
	return n, err == nil && n.IsSet() && n.znode() == znode
}

// ClientEntity is what has quotas: a user, a client id, or a user's client id. A user has SCRAM credentials too.
type ClientEntity struct{ User, ClientID EntityName }

// UserEntity returns the entity of a user by name.
func UserEntity(name string) ClientEntity { return ClientEntity{User: EntityName{Name: name}} }

// UserName returns the name of an entity that is one user and no more, and so can have credentials.
func (e ClientEntity) UserName() (name string, ok bool) {
	return e.User.Name, e.User.Name != "" && !e.ClientID.IsSet()
}

// Compare orders by user, and then by client id.
func (e ClientEntity) Compare(other ClientEntity) int {
	return cmp.Or(e.User.Compare(other.User), e.ClientID.Compare(other.ClientID))
}

func (e ClientEntity) String() string {
	var parts []string
	add := func(kind string, n EntityName) {
		if n.Default {
			parts = append(parts, "the default "+kind)
		} else if n.IsSet() {
			parts = append(parts, fmt.Sprintf("%s %.200q", kind, n.Name))
		}
	}
	add("user", e.User)
	add("client id", e.ClientID)
	return strings.Join(parts, " with ")
}

// entityPath is the entity's path below /config, by which a notice names it.
func (e ClientEntity) entityPath() string {
	var steps []string
	if e.User.IsSet() {
		steps = append(steps, entityUsers, e.User.znode())
	}
	if e.ClientID.IsSet() {
		steps = append(steps, entityClients, e.ClientID.znode())
	}
	return strings.Join(steps, "/")
}

func (e ClientEntity) path() string { return configRoot + e.entityPath() }

func parseEntityPath(path string) (e ClientEntity, ok bool) {
	steps := strings.Split(path, "/")
	take := func(entityType string, into *EntityName) {
		if len(steps) >= 2 && steps[0] == entityType {
			if *into, ok = parseEntityName(steps[1]); ok {
				steps = steps[2:]
			}
		}
	}
	take(entityUsers, &e.User)
	take(entityClients, &e.ClientID)
	return e, ok && len(steps) == 0
}

// ClientEntity returns the user or client id that has changed, if the change is to one.
func (c ConfigChange) ClientEntity() (ClientEntity, bool) {
	return parseEntityPath(c.EntityType + "/" + c.Name)
}

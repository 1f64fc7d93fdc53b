package configs

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/conf"
	"gregor/controller/admin"
	"gregor/tools/cli"
	"gregor/tools/manage"
	"gregor/zkclient"
)

// The values of --entity-type.
const (
	topics  = "topics"
	brokers = "brokers"
	users   = "users"
	clients = "clients"
)

// part is an entity type, with the name or default that the flags give it, if any.
type part struct {
	entityType string
	name       zkclient.EntityName
}

// nameFlag is --entity-name or --entity-default. They fill one list, since their order pairs them with the types.
type nameFlag struct {
	names     *[]zkclient.EntityName
	isDefault bool
}

func (f nameFlag) Set(text string) error {
	name := zkclient.EntityName{Name: text}
	if f.isDefault {
		if text != "true" {
			return errors.New("it takes no value")
		}
		name = zkclient.DefaultName
	}
	*f.names = append(*f.names, name)
	return nil
}

func (f nameFlag) Type() string {
	if f.isDefault {
		return "bool"
	}
	return "string"
}

func (nameFlag) String() string { return "" }

// These make it a pflag.SliceValue, which may be given more than once.

func (f nameFlag) Append(text string) error { return f.Set(text) }
func (nameFlag) Replace([]string) error     { return errors.ErrUnsupported }
func (nameFlag) GetSlice() []string         { return nil }

// shortFlags each stand for an entity type and its name or default. Of two, Kafka's output names the first.
var shortFlags = []struct{ flag, entityType, argument string }{
	{"topic", topics, "name"}, {"client", clients, "id"}, {"user", users, "name"}, {"broker", brokers, "id"},
	{"client-defaults", clients, ""}, {"user-defaults", users, ""}, {"broker-defaults", brokers, ""},
}

func (o *options) defineEntityFlags() {
	flags := o.cmd.Flags()
	flags.StringArrayVar(&o.types, "entity-type", nil, "`topics`, brokers, users or clients; both of the last two for a user's client")
	flags.Var(nameFlag{names: &o.names}, "entity-name", "the `name` or id of the entity, once for each type")
	flags.VarPF(nameFlag{&o.names, true}, "entity-default", "", "the default of its type, in place of --entity-name").NoOptDefVal = "true"
	for _, s := range shortFlags {
		if usage := "short for --entity-type " + s.entityType; s.argument == "" {
			flags.Bool(s.flag, false, usage+" --entity-default")
		} else {
			flags.String(s.flag, "", usage+" --entity-name `"+s.argument+"`")
		}
	}
	cli.Refuse(o.cmd, "ip", conf.NoAddressQuotas)
	cli.Refuse(o.cmd, "ip-defaults", conf.NoAddressQuotas)
	cli.Refuse(o.cmd, "client-metrics", "Gregor collects no metrics from clients")
	cli.Refuse(o.cmd, "broker-logger", "Gregor has no log4j loggers")
}

// parts returns what the flags name: one part, or a user and a client in either order.
func (o *options) parts() (parts []part, err error) {
	for _, s := range shortFlags {
		if len(cli.Given(o.cmd, s.flag)) == 0 {
			continue
		}
		if err := cli.Exclude(o.cmd, s.flag, "entity-type", "entity-name", "entity-default"); err != nil {
			return nil, err
		}
		name := zkclient.DefaultName
		if s.argument != "" {
			name = zkclient.EntityName{Name: o.cmd.Flag(s.flag).Value.String()}
			o.names = append(o.names, name)
		}
		parts = append(parts, part{s.entityType, name})
	}
	for i, entityType := range o.types {
		if entityType == "ips" {
			return nil, fmt.Errorf("--entity-type ips is not supported: %s", conf.NoAddressQuotas)
		} else if !slices.Contains([]string{topics, brokers, users, clients}, entityType) {
			return nil, fmt.Errorf("--entity-type is %q; give topics, brokers, users or clients", entityType)
		}
		if parts = append(parts, part{entityType: entityType}); i < len(o.names) {
			parts[i].name = o.names[i]
		}
	}
	switch {
	case len(parts) == 0:
		return nil, errors.New("no entity is named; give --entity-type, or a flag such as --topic, --broker, --user or --client")
	case slices.Contains(o.names, zkclient.EntityName{}):
		// A variable that a script forgot to set must not come to mean the default.
		return nil, errors.New("the entity's name is empty; give one or, for the default, --entity-default")
	case len(o.names) > len(parts):
		return nil, errors.New("--entity-name or --entity-default is given twice for one --entity-type; give one of them for each")
	case len(parts) == 1 || len(parts) == 2 && parts[0].isClient() && parts[1].isClient() && parts[0].entityType != parts[1].entityType:
		return parts, nil
	}
	var types []string
	for _, p := range parts {
		types = append(types, p.entityType)
	}
	return nil, fmt.Errorf("the flags name %s; give one entity, or one user and one client", strings.Join(types, " and "))
}

func (p part) isClient() bool { return p.entityType == users || p.entityType == clients }

// resource returns the topic or broker or, if p has no name, only its kind.
func (p part) resource() (manage.Resource, error) {
	switch {
	case p.entityType == brokers:
		id, err := admin.BrokerNamed(p.name.Name)
		return manage.Broker(id), err
	case p.name.Default:
		return manage.Resource{}, errors.New("topics take their defaults from the brokers; give --entity-type brokers, and keys such as log.retention.ms")
	}
	return manage.Resource{Kind: kmsg.ConfigResourceTypeTopic, Name: p.name.Name}, nil
}

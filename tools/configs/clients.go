package configs

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"gregor/broker/security/scram"
	"gregor/conf"
	"gregor/controller/admin"
	"gregor/tools/client"
	"gregor/tools/listing"
	"gregor/zkclient"
)

// clientStore holds the quotas and credentials of users and client ids. It is the brokers or ZooKeeper.
type clientStore interface {
	// read returns those of the selected configs that are not empty. Only with credentials need they include any.
	read(ctx context.Context, which selection, credentials bool) (map[zkclient.ClientEntity]map[string]string, error)
	write(ctx context.Context, entity zkclient.ClientEntity, change clientChange) error
}

// selection is users, client ids, or users' client ids. A part with no name selects every one.
type selection []part

// entity returns the one that is selected, if every part has a name.
func (s selection) entity() (entity zkclient.ClientEntity, named bool) {
	for _, p := range s {
		*p.in(&entity) = p.name
	}
	return entity, !slices.ContainsFunc(s, func(p part) bool { return !p.name.IsSet() })
}

func (s selection) includes(entity zkclient.ClientEntity) bool {
	for _, p := range s {
		name := p.in(&entity)
		if !name.IsSet() || p.name.IsSet() && p.name != *name {
			return false
		}
		*name = zkclient.EntityName{}
	}
	return entity == zkclient.ClientEntity{}
}

// in returns the name that has p's type.
func (p part) in(entity *zkclient.ClientEntity) *zkclient.EntityName {
	if p.entityType == users {
		return &entity.User
	}
	return &entity.ClientID
}

// clientChange is what the flags want done to an entity.
type clientChange struct {
	quotas    map[string]string
	passwords map[*scram.Mechanism]password
	remove    []string
}

type password struct {
	text       string
	iterations int
}

func (o *options) clientChange(entity zkclient.ClientEntity) (clientChange, error) {
	set, remove, err := o.settings()
	change := clientChange{quotas: map[string]string{}, passwords: map[*scram.Mechanism]password{}, remove: remove}
	if err != nil {
		return change, err
	}
	_, isUser := entity.UserName()
	for _, key := range slices.Sorted(maps.Keys(set)) {
		switch mechanism := scram.Named(key); {
		case mechanism != nil && !isUser:
			err = fmt.Errorf("only a user can have a password, and not %v", entity)
		case mechanism != nil:
			change.passwords[mechanism], err = parsePassword(key, set[key])
		case o.mayHoldSecret() && (!conf.IsQuotaKey(key) || secretWords.MatchString(set[key])):
			// The key may be the rest of a password that has a comma.
			err = errors.New("--add-config has something that is not a quota, SCRAM-SHA-256 or SCRAM-SHA-512; a password goes in brackets, as in SCRAM-SHA-256=[password=...]")
		default:
			_, _, err = conf.ParseQuota(key, set[key])
			change.quotas[key] = set[key]
		}
		if err != nil {
			return change, err
		}
	}
	return change, nil
}

// passwordSetting lets the iterations come first or last, so that a password may have commas.
var passwordSetting = regexp.MustCompile(`(?s)^(?:iterations=(\d{1,9}),\s*password=(.*)|password=(.*),\s*iterations=(.*)|password=(.*))$`)

func parsePassword(key, value string) (password, error) {
	if inner, bracketed := strings.CutPrefix(value, "["); bracketed { // as a file may have it
		value = strings.TrimSuffix(inner, "]")
	}
	if match := passwordSetting.FindStringSubmatch(value); match != nil {
		p, count := password{match[2] + match[3] + match[5], scram.DefaultIterations}, match[1]+match[4]
		var err error
		if count != "" {
			p.iterations, err = strconv.Atoi(count)
		}
		if err == nil {
			return p, nil
		}
	}
	return password{}, fmt.Errorf("the value of %s is not [password=...] or [iterations=8192,password=...]", key)
}

func (o *options) runOnClients(work func(context.Context, clientStore) error) error {
	return o.target.Run(
		func(ctx context.Context, c *client.Client) error {
			ctx, cancel := context.WithTimeout(ctx, c.Timeout)
			defer cancel()
			return work(ctx, brokerStore{c})
		},
		func(ctx context.Context, session *zkclient.Session) error { return work(ctx, zooKeeperStore{session}) })
}

func (o *options) alterClient(which selection) error {
	entity, _ := which.entity()
	change, err := o.clientChange(entity)
	if err != nil {
		return err
	}
	alter := func(ctx context.Context, store clientStore) error {
		if len(change.remove) > 0 {
			stored, err := store.read(ctx, which, slices.ContainsFunc(change.remove, admin.IsCredentialKey))
			if err == nil {
				err = checkAreSet(change.remove, stored[entity], entity)
			}
			if err != nil {
				return err
			}
		}
		return store.write(ctx, entity, change)
	}
	if len(change.remove) == 0 {
		err = o.target.CreatingChroot(func() error { return o.runOnClients(alter) })
	} else {
		err = o.runOnClients(alter)
	}
	if err != nil {
		return err
	}
	newName := strings.TrimSuffix(which[0].entityType, "s") + " " + listing.Printable(which[0].name.Name)
	if which[0].name.Default {
		newName = which[0].entityType + " in the cluster"
	}
	return o.printCompleted(clientName(entity, "default"), newName, which[0].name.Default)
}

// clientName words an entity as Kafka does, whose versions differ in what they call a default.
func clientName(entity zkclient.ClientEntity, defaultWord string) string {
	var words []string
	add := func(kind string, name zkclient.EntityName) {
		if name.Default {
			words = append(words, defaultWord+" "+kind)
		} else if name.IsSet() {
			words = append(words, kind+" '"+listing.Printable(name.Name)+"'")
		}
	}
	add("user-principal", entity.User)
	add("client-id", entity.ClientID)
	return strings.Join(words, ", ")
}

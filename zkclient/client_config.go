package zkclient

import (
	"context"
	"errors"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/go-zookeeper/zk"
)

const (
	configRoot    = "/config/"
	entityUsers   = "users"
	entityClients = "clients"
)

// ClientConfigs holds the quotas and credentials of entities.
type ClientConfigs = Batch[ClientEntity, map[string]string]

// ClientConfig returns an entity's config, which is empty if it has no znode.
func (s *Session) ClientConfig(ctx context.Context, entity ClientEntity) (map[string]string, error) {
	batch, err := s.ClientConfigs(ctx, []ClientEntity{entity})
	if err != nil {
		return nil, err
	}
	return batch.Found[entity], batch.Unreadable[entity]
}

// ClientConfigs is ClientConfig for many entities. It sees every write that came before.
func (s *Session) ClientConfigs(ctx context.Context, entities []ClientEntity) (ClientConfigs, error) {
	if err := s.catchUp(ctx); err != nil {
		return ClientConfigs{}, err
	}
	return readEach(ctx, entities, func(ctx context.Context, entity ClientEntity) (map[string]string, error) {
		config, _, err := s.config(ctx, entity.path())
		return config, err
	})
}

// AllClientConfigs returns every config of a user, a client id or a user's client id that is not empty.
func (s *Session) AllClientConfigs(ctx context.Context) (ClientConfigs, error) {
	entities, err := s.clientEntities(ctx)
	if err != nil {
		return ClientConfigs{}, err
	}
	batch, err := s.ClientConfigs(ctx, entities)
	maps.DeleteFunc(batch.Found, func(_ ClientEntity, config map[string]string) bool { return len(config) == 0 })
	return batch, err
}

func (s *Session) clientEntities(ctx context.Context) ([]ClientEntity, error) {
	if err := s.catchUp(ctx); err != nil {
		return nil, err
	}
	users, err := s.entitiesBelow(ctx, configRoot+entityUsers)
	if err != nil {
		return nil, err
	}
	entities, err := s.entitiesBelow(ctx, configRoot+entityClients)
	if err != nil {
		return nil, err
	}
	// A user that an ACL hides is reported when its own config is read.
	ofUsers, err := readEach(ctx, users, func(ctx context.Context, user ClientEntity) ([]ClientEntity, error) {
		return s.entitiesBelow(ctx, user.path()+"/"+entityClients)
	})
	for _, user := range users {
		entities = append(append(entities, user), ofUsers.Found[user]...)
	}
	return entities, err
}

func (s *Session) entitiesBelow(ctx context.Context, parent string) (entities []ClientEntity, err error) {
	names, err := s.children(ctx, parent)
	for _, name := range names {
		if entity, ok := parseEntityPath(strings.TrimPrefix(parent, configRoot) + "/" + name); ok {
			entities = append(entities, entity)
		} else {
			s.log.Warnf("Ignoring znode %q, whose name is not escaped as Kafka escapes it", parent+"/"+name)
		}
	}
	return entities, err
}

// UpdateClientConfig is UpdateTopicConfig for an entity, which need not exist. As in
// Kafka 3.9, a znode that is left with no config and no children is removed.
func (s *Session) UpdateClientConfig(ctx context.Context, entity ClientEntity, edit func(config map[string]string) error) error {
	if entity == (ClientEntity{}) {
		return errors.New("the name of a user or client id must not be empty")
	}
	// lineage is the entity's znode, after those that exist only to hold it.
	lineage := []string{entity.path()}
	if entity.User.IsSet() && entity.ClientID.IsSet() {
		lineage = []string{ClientEntity{User: entity.User}.path(), path.Dir(entity.path()), entity.path()}
	}
	for {
		emptied := false
		err := s.editConfig(ctx, entity.path(), entity.entityPath(), func(config map[string]string) error {
			err := edit(config)
			emptied = len(config) == 0
			return err
		})
		switch {
		case isOrphan(err) && len(lineage) > 1:
			// A rival may prune one of these while they are made.
			if err := s.createMissing(ctx, lineage[:len(lineage)-1]); err != nil && !isOrphan(err) {
				return err
			}
		case isConflict(err):
		case err == nil && emptied:
			return s.pruneConfigs(ctx, lineage)
		default:
			return err
		}
	}
}

// pruneConfigs removes the znodes of a lineage from its end, for as long as they hold nothing.
func (s *Session) pruneConfigs(ctx context.Context, lineage []string) error {
	for _, path := range slices.Backward(lineage) {
		config, version, err := s.config(ctx, path)
		if err != nil || len(config) > 0 || version == NoVersion {
			return s.interrupted(ctx) // what cannot be read is not ours to remove
		}
		if _, err := s.commit(ctx, deleteOp(path, version)); isConflict(err) || errors.Is(err, zk.ErrNotEmpty) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return nil
}

// AddressesWithQuotas returns the IP addresses, or <default>, for which Apache Kafka has stored a quota.
func (s *Session) AddressesWithQuotas(ctx context.Context) ([]string, error) {
	names, err := s.children(ctx, configRoot+EntityIPs)
	if err != nil {
		return nil, err
	}
	batch, err := readEach(ctx, names, func(ctx context.Context, name string) (map[string]string, error) {
		config, _, err := s.config(ctx, configRoot+EntityIPs+"/"+name)
		return config, err
	})
	return slices.DeleteFunc(names, func(name string) bool { return len(batch.Found[name]) == 0 }), err
}

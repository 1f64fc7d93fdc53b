package configs

import (
	"context"
	"fmt"
	"maps"

	"gregor/controller/admin"
	"gregor/zkclient"
)

// zooKeeperStore needs no broker, and changes quotas and credentials in one write.
type zooKeeperStore struct{ session *zkclient.Session }

func (z zooKeeperStore) read(ctx context.Context, which selection, _ bool) (_ map[zkclient.ClientEntity]map[string]string, err error) {
	var stored zkclient.ClientConfigs
	if entity, named := which.entity(); named {
		stored, err = z.session.ClientConfigs(ctx, []zkclient.ClientEntity{entity})
	} else {
		stored, err = z.session.AllClientConfigs(ctx)
	}
	for entity, unreadable := range stored.Unreadable {
		// What hides a user hides its clients too.
		if which.includes(entity) || len(which) > 1 && !entity.ClientID.IsSet() {
			return nil, unreadable
		}
	}
	maps.DeleteFunc(stored.Found, func(entity zkclient.ClientEntity, config map[string]string) bool {
		return len(config) == 0 || !which.includes(entity)
	})
	return stored.Found, err
}

func (z zooKeeperStore) write(ctx context.Context, entity zkclient.ClientEntity, change clientChange) error {
	set := maps.Clone(change.quotas)
	for mechanism, p := range change.passwords {
		credential, err := mechanism.FromPassword(p.text, p.iterations)
		if err != nil {
			return fmt.Errorf("%s: %w", mechanism.Name, err)
		}
		set[mechanism.Name] = credential.Encode()
	}
	return admin.EditClientConfig(ctx, z.session, entity, admin.SetAndRemove(set, change.remove), false)
}

package broker

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"gregor/broker/quota"
	"gregor/conf"
	"gregor/controller/admin"
	"gregor/zkclient"
)

// loadClientConfigs fills in b.quotas and the SCRAM credentials before the broker registers or serves. It runs again if the session expires.
func (b *Broker) loadClientConfigs(ctx context.Context, session *zkclient.Session) error {
	b.quotas.Quotas, b.clientConfigs = quota.NewManager(b.settings.Quotas), clientConfigs{}
	return b.reloadClientConfigs(ctx, session)
}

// clientConfigs is what has been applied for each user and client id.
type clientConfigs map[zkclient.ClientEntity]clientConfig

type clientConfig struct {
	stored map[string]string
	quota  conf.ClientQuota
}

// followClientConfigs applies changes until the session or ctx ends. An error takes the broker out of the cluster, to rejoin.
func (b *Broker) followClientConfigs(ctx context.Context, session *zkclient.Session) error {
	feed, err := session.FollowConfigChanges(ctx)
	if err != nil {
		return err
	}
	defer feed.Close()
	// Anything may have changed while no feed was open.
	if err := b.reloadClientConfigs(ctx, session); err != nil {
		return err
	}
	for checkAddresses := true; ; {
		if checkAddresses {
			b.warnOfAddressQuotas(ctx, session)
		}
		changes, err := feed.Next(ctx)
		if err != nil {
			return err
		}
		if err := b.applyClientChanges(ctx, session, changes); err != nil {
			return err
		}
		checkAddresses = slices.ContainsFunc(changes, func(c zkclient.ConfigChange) bool { return c.EntityType == zkclient.EntityIPs })
	}
}

func (b *Broker) reloadClientConfigs(ctx context.Context, session *zkclient.Session) error {
	stored, err := session.AllClientConfigs(ctx)
	if err != nil {
		return fmt.Errorf("cannot read the quotas and credentials of users and client ids: %w", err)
	}
	for entity := range b.clientConfigs {
		if _, found := stored.Found[entity]; !found {
			stored.Found[entity] = nil
		}
	}
	b.applyClientConfigs(stored)
	return nil
}

func (b *Broker) applyClientChanges(ctx context.Context, session *zkclient.Session, changes []zkclient.ConfigChange) error {
	var entities []zkclient.ClientEntity
	for _, change := range changes {
		if entity, ok := change.ClientEntity(); ok {
			entities = append(entities, entity)
		}
	}
	if len(entities) == 0 {
		return nil
	}
	stored, err := session.ClientConfigs(ctx, entities)
	if err == nil {
		b.applyClientConfigs(stored)
	}
	return err
}

func (b *Broker) applyClientConfigs(stored zkclient.ClientConfigs) {
	for entity, err := range stored.Unreadable {
		// The change that cannot be read may have revoked a password.
		b.logger.WithError(err).Errorf("The config of %v cannot be read, and counts as empty until it is repaired", entity)
		stored.Found[entity] = nil
	}
	for entity, config := range stored.Found {
		if maps.Equal(config, b.clientConfigs[entity].stored) {
			continue
		}
		if user, ok := entity.UserName(); ok {
			b.setCredentials(user, config)
		}
		if b.clientConfigs[entity] = (clientConfig{config, b.quotaIn(entity, config)}); len(config) == 0 {
			delete(b.clientConfigs, entity)
		}
	}
	quotas := map[zkclient.ClientEntity]conf.ClientQuota{}
	for entity, config := range b.clientConfigs {
		quotas[entity] = config.quota
	}
	b.quotas.Quotas.Set(quotas)
}

func (b *Broker) quotaIn(entity zkclient.ClientEntity, config map[string]string) (limits conf.ClientQuota) {
	for key, value := range config {
		if kind, limit, err := conf.ParseQuota(key, value); err == nil {
			limits[kind] = limit
		} else if !admin.IsCredentialKey(key) {
			b.logger.Warnf("A setting of %v has no effect: %v", entity, err)
		}
	}
	return limits
}

func (b *Broker) warnOfAddressQuotas(ctx context.Context, session *zkclient.Session) {
	// Nothing rests on these znodes, so one that cannot be read does not matter.
	if addresses, _ := session.AddressesWithQuotas(ctx); len(addresses) > 0 {
		b.logger.Warnf("The quotas of %d addresses, such as %q, have no effect: %s", len(addresses), addresses[0], conf.NoAddressQuotas)
	}
}

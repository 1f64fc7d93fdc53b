package broker

import (
	"context"
	"fmt"

	"gregor/broker/security/acl"
	"gregor/zkclient"
)

// loadACLs fills in b.acls before the broker registers or serves. It runs again if the session expires.
func (b *Broker) loadACLs(ctx context.Context, session *zkclient.Session) error {
	if !b.settings.Authorizer.Enabled {
		return nil
	}
	b.acls.Authorizer = acl.NewAuthorizer(b.settings.Authorizer, b.logger)
	// If they were left for the first ACL to create, anybody could get there first and own them.
	err := session.CreateACLPaths(ctx)
	if err == nil {
		err = b.acls.Authorizer.CatchUp(ctx, session)
	}
	if err != nil {
		return fmt.Errorf("cannot load the ACLs: %w", err)
	}
	return nil
}

// followACLs applies changes until the session or ctx ends. An error takes the broker out of the cluster, to rejoin.
func (b *Broker) followACLs(ctx context.Context, session *zkclient.Session) error {
	if b.acls.Authorizer == nil {
		return nil
	}
	return b.acls.Authorizer.Follow(ctx, session)
}

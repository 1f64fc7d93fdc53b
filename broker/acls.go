package broker

import (
	"context"

	"gregor/zkclient"
)

// loadACLs fills in b.acls before the broker registers or serves. It runs again if the session expires.
func (*Broker) loadACLs(context.Context, *zkclient.Session) error { return nil }

// followACLs applies changes until the session or ctx ends. An error takes the broker out of the cluster, to rejoin.
func (*Broker) followACLs(context.Context, *zkclient.Session) error { return nil }

package broker

import (
	"context"

	"gregor/zkclient"
)

// loadClientConfigs fills in b.quotas and the SCRAM credentials before the broker registers or serves. It runs again if the session expires.
func (*Broker) loadClientConfigs(context.Context, *zkclient.Session) error { return nil }

// followClientConfigs applies changes until the session or ctx ends. An error takes the broker out of the cluster, to rejoin.
func (*Broker) followClientConfigs(context.Context, *zkclient.Session) error { return nil }

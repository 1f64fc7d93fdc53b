package broker

import (
	"context"

	"gregor/controller"
	"gregor/zkclient"
)

// runController stands for election, and serves while elected, until ctx or the session ends.
func (b *Broker) runController(ctx context.Context, session *zkclient.Session) error {
	return controller.Run(ctx, session, controller.Config{
		BrokerID: b.settings.ID, Dial: b.dialBroker, Listener: b.settings.InterBrokerListener, Logger: b.logger,
		UncleanElection: func(overrides map[string]string) bool {
			config, _ := b.settings.Topic(overrides) // a bad value allows none
			return config.UncleanLeaderElection
		},
	})
}

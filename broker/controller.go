package broker

import (
	"context"

	"gregor/controller"
	"gregor/zkclient"
)

func (b *Broker) newController() *controller.Controller {
	return controller.New(controller.Config{Settings: &b.settings, Dial: b.dialBroker, Logger: b.logger})
}

// runController stands for election, and serves while elected, until ctx or the session ends.
func (b *Broker) runController(ctx context.Context, session *zkclient.Session) error {
	return b.controller.Run(ctx, session)
}

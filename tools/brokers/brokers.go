// Package brokers has the tools that ask each broker about itself: kafka-log-dirs.sh and kafka-broker-api-versions.sh.
package brokers

import (
	"context"
	"fmt"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/tools/client"
)

// askEach has ask put its question to the brokers side by side. It returns the
// answers that came, in the brokers' order, and the error of the first that gave none.
func askEach[Answer any](ctx context.Context, c *client.Client, brokers []kmsg.MetadataResponseBroker,
	ask func(context.Context, kmsg.MetadataResponseBroker, kmsg.Requestor) (Answer, error),
) (answered []Answer, err error) {
	answers, errs := make([]Answer, len(brokers)), make([]error, len(brokers))
	var asking sync.WaitGroup
	for i, broker := range brokers {
		asking.Go(func() { answers[i], errs[i] = ask(ctx, broker, c.Broker(int(broker.NodeID))) })
	}
	asking.Wait()
	for i, broker := range brokers {
		if errs[i] == nil {
			answered = append(answered, answers[i])
		} else if err == nil {
			err = fmt.Errorf("cannot ask broker %d: %w", broker.NodeID, client.Explain(errs[i]))
		}
	}
	return answered, err
}

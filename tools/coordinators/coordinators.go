// Package coordinators helps a tool to ask the coordinators of groups and of transactions.
package coordinators

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"gregor/tools/client"
)

const retryAfter = 25 * time.Millisecond

// Exist reports whether the coordinators' topic does. Asking for a coordinator
// would create it, which merely looking should not.
func Exist(ctx context.Context, c *client.Client, topic string) (bool, error) {
	topics, err := c.Topics(ctx, []string{topic}, false)
	return err == nil && (len(topics) != 1 || topics[0].ErrorCode != kerr.UnknownTopicOrPartition.Code), err
}

// Await asks again while a coordinator is being elected, is loading or has moved, until ctx ends.
func Await[T any](ctx context.Context, ask func() (T, error)) (T, error) {
	for {
		answer, err := ask()
		if !errors.Is(err, kerr.CoordinatorNotAvailable) && !errors.Is(err, kerr.CoordinatorLoadInProgress) && !errors.Is(err, kerr.NotCoordinator) {
			return answer, err
		}
		select {
		case <-time.After(retryAfter):
		case <-ctx.Done():
			return answer, err
		}
	}
}

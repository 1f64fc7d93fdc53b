package admin

import (
	"context"

	"golang.org/x/sync/errgroup"

	"gregor/protocol"
	"gregor/zkclient"
)

// MarkForDeletion asks the controller to delete a topic, and does not wait for it.
// With delete.topic.enable off the mark stays, and so does the topic. Marking a
// topic twice is no error. Session.DeletionMarks lists the marks.
func MarkForDeletion(ctx context.Context, session *zkclient.Session, topic string) error {
	if err := CheckTopicName(topic); err != nil {
		return err
	}
	if IsInternal(topic) {
		return protocol.Errorf(protocol.InvalidTopic, "topic %q is internal and cannot be deleted", topic)
	}
	return storeError(topic, session.MarkForDeletion(ctx, topic))
}

// MarkAllForDeletion is MarkForDeletion for many topics, and returns each one's outcome.
func MarkAllForDeletion(ctx context.Context, session *zkclient.Session, topics []string) map[string]error {
	errs := make([]error, len(topics))
	var writes errgroup.Group
	writes.SetLimit(maxWritesInFlight)
	for i, topic := range topics {
		writes.Go(func() error {
			errs[i] = MarkForDeletion(ctx, session, topic)
			return nil
		})
	}
	_ = writes.Wait() // each topic has its own error
	outcomes := make(map[string]error, len(topics))
	for i, topic := range topics {
		outcomes[topic] = errs[i]
	}
	return outcomes
}

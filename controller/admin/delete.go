package admin

import (
	"context"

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

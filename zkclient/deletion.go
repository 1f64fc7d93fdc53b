package zkclient

import (
	"context"
	"fmt"
)

// MarkForDeletion asks the controller to delete a topic. A mark that is already
// there is no error. It fails with ErrNotFound if there is no such topic.
func (s *Session) MarkForDeletion(ctx context.Context, topic string) error {
	_, err := s.commitUnderBase(ctx, checkOp(topicPath(topic), anyVersion), createOp(deletionMarkPath(topic), nil))
	switch {
	case isTaken(err):
		return nil
	case isConflict(err):
		return fmt.Errorf("topic %q is %w", topic, ErrNotFound)
	}
	return err
}

// DeletionMarks returns the names of the topics that are marked for deletion, sorted.
func (s *Session) DeletionMarks(ctx context.Context) ([]string, error) {
	return s.children(ctx, deletionMarksPath)
}

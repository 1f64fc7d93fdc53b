// Package admin places replicas and writes topics and configs to ZooKeeper,
// for the API handlers and the --zookeeper tools alike. The controller does the rest.
//
// Every error is a *protocol.Error, with Kafka's code and a sentence for the user.
package admin

import (
	"context"
	"errors"
	"fmt"

	"gregor/protocol"
	"gregor/zkclient"
)

// storeError turns the outcome of a ZooKeeper call about a topic into a *protocol.Error.
func storeError(topic string, err error) error {
	switch {
	case errors.Is(err, zkclient.ErrExists):
		return alreadyExists(topic)
	case errors.Is(err, zkclient.ErrNotFound):
		return protocol.Errorf(protocol.UnknownTopicOrPartition, "topic %q does not exist", topic)
	case errors.Is(err, zkclient.ErrTooLarge):
		return protocol.Errorf(protocol.InvalidPartitions, "topic %q is %v; use fewer partitions", topic, err)
	}
	return sessionError(fmt.Sprintf("topic %q", topic), err)
}

// sessionError is storeError for a call about anything.
func sessionError(subject string, err error) error {
	switch _, coded := errors.AsType[*protocol.Error](err); {
	case coded || err == nil:
		return err
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, context.Canceled), errors.Is(err, zkclient.ErrExpired),
		errors.Is(err, zkclient.ErrClosed), errors.Is(err, zkclient.ErrConnectionLost):
		return protocol.Errorf(protocol.RequestTimedOut,
			"ZooKeeper did not answer about %s, so the change may or may not have been made: %v", subject, err)
	}
	return protocol.Errorf(protocol.UnknownServerError, "%s: %v", subject, err)
}

func alreadyExists(topic string) error {
	return protocol.Errorf(protocol.TopicAlreadyExists, "topic %q already exists", topic)
}

package zkclient

import (
	"errors"
	"fmt"
)

// Reasons why Connect fails.
var (
	ErrUnreachable  = errors.New("cannot reach ZooKeeper")
	ErrNotZooKeeper = errors.New("no ZooKeeper answers")
	ErrNoChroot     = errors.New("ZooKeeper has no such chroot")
)

// Reasons why a session ends.
var (
	ErrExpired = errors.New("the ZooKeeper session expired")
	ErrClosed  = errors.New("the ZooKeeper session is closed")
)

// Reasons why a call fails.
var (
	ErrNotFound       = errors.New("not found in ZooKeeper")
	ErrExists         = errors.New("already in ZooKeeper")
	ErrChanged        = errors.New("changed in ZooKeeper since it was read")
	ErrTooLarge       = errors.New("too large for ZooKeeper")
	ErrFenced         = errors.New("another controller has been elected")
	ErrConnectionLost = errors.New("the connection to ZooKeeper broke on every attempt")
)

// MalformedError reports a znode whose data is not what Kafka would write.
type MalformedError struct {
	Path string
	Err  error
}

func (e *MalformedError) Error() string {
	return fmt.Sprintf("znode %q is malformed: %v", e.Path, e.Err)
}

func (e *MalformedError) Unwrap() error { return e.Err }

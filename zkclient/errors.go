package zkclient

import (
	"errors"
	"fmt"

	"github.com/go-zookeeper/zk"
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

// ErrDenied means that an ACL of ZooKeeper's, or a private server, forbids a call.
var ErrDenied = zk.ErrNoAuth

// denial is ErrDenied with its remedy.
type denial string

func (d denial) Error() string { return "ZooKeeper denies access (NoAuth); " + string(d) }
func (denial) Unwrap() error   { return ErrDenied }

// MalformedError reports a znode whose data is not what Kafka would write.
type MalformedError struct {
	Path string
	Err  error
}

func (e *MalformedError) Error() string {
	return fmt.Sprintf("znode %q is malformed: %v", e.Path, e.Err)
}

func (e *MalformedError) Unwrap() error { return e.Err }

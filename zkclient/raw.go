package zkclient

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-zookeeper/zk"
)

// ErrOutcomeUnknown means that a write was sent and its answer was lost.
var ErrOutcomeUnknown = errors.New("the connection to ZooKeeper broke, and the write may or may not have been made")

// Raw reaches any znode by its path, for a person who types it. Its errors are
// the library's, and unlike the typed calls it never sends a write twice.
type Raw struct{ s *Session }

// Raw returns the session's access by path.
func (s *Session) Raw() Raw { return Raw{s} }

// Znode is what a read returned.
type Znode struct {
	Data     []byte
	Children []string // sorted
	ACL      []zk.ACL
	Stat     *zk.Stat
}

// Get returns a znode's Data and Stat.
func (r Raw) Get(ctx context.Context, path string) (Znode, error) {
	return call(ctx, r.s, func() (n Znode, err error) {
		n.Data, n.Stat, err = r.s.conn.Get(r.s.rooted(path))
		return n, err
	})
}

// Stat returns a znode's Stat, which needs no permission.
func (r Raw) Stat(ctx context.Context, path string) (Znode, error) {
	return call(ctx, r.s, func() (Znode, error) {
		exists, stat, err := r.s.conn.Exists(r.s.rooted(path))
		if err == nil && !exists {
			err = zk.ErrNoNode
		}
		return Znode{Stat: stat}, err
	})
}

// Children returns a znode's Children and Stat.
func (r Raw) Children(ctx context.Context, path string) (Znode, error) {
	return call(ctx, r.s, func() (n Znode, err error) {
		n.Children, n.Stat, err = r.s.conn.Children(r.s.rooted(path))
		slices.Sort(n.Children)
		return n, err
	})
}

// ACL returns a znode's ACL and Stat.
func (r Raw) ACL(ctx context.Context, path string) (Znode, error) {
	return call(ctx, r.s, func() (n Znode, err error) {
		n.ACL, n.Stat, err = r.s.conn.GetACL(r.s.rooted(path))
		return n, err
	})
}

// Sync makes later reads see every write that has completed.
func (r Raw) Sync(ctx context.Context, path string) error {
	_, err := call(ctx, r.s, func() (string, error) { return r.s.conn.Sync(r.s.rooted(path)) })
	return err
}

// AddAuth adds an identity to the session.
func (r Raw) AddAuth(ctx context.Context, scheme string, credentials []byte) error {
	_, err := call(ctx, r.s, func() (struct{}, error) { return struct{}{}, r.s.conn.AddAuth(scheme, credentials) })
	return err
}

// DefaultACL returns the ACL that the typed calls would give a new znode of the cluster, and for any other the open one.
func (r Raw) DefaultACL(ctx context.Context, path string) ([]zk.ACL, error) {
	if !isWithinAny(path, clusterRoots) {
		return openACL, nil
	}
	o, err := r.s.ownersOfNew(ctx)
	return o.aclOf(path), err
}

// Create returns the new znode's path.
func (r Raw) Create(ctx context.Context, path string, data []byte, flags int32, acl []zk.ACL) (string, error) {
	created, err := writeOnce(ctx, r.s, op{path: path, data: data}, func() (string, error) { return r.s.conn.Create(r.s.rooted(path), data, flags, acl) })
	return strings.TrimPrefix(created, r.s.chroot), err
}

// Set replaces a znode's data. Here and below, the version -1 matches any.
func (r Raw) Set(ctx context.Context, path string, data []byte, version int32) (*zk.Stat, error) {
	return writeOnce(ctx, r.s, op{path: path, data: data}, func() (*zk.Stat, error) { return r.s.conn.Set(r.s.rooted(path), data, version) })
}

// SetACL replaces a znode's ACL.
func (r Raw) SetACL(ctx context.Context, path string, acl []zk.ACL, version int32) (*zk.Stat, error) {
	return writeOnce(ctx, r.s, op{path: path}, func() (*zk.Stat, error) { return r.s.conn.SetACL(r.s.rooted(path), acl, version) })
}

// Delete removes a znode that has no children.
func (r Raw) Delete(ctx context.Context, path string, version int32) error {
	_, err := writeOnce(ctx, r.s, op{path: path}, func() (struct{}, error) { return struct{}{}, r.s.conn.Delete(r.s.rooted(path), version) })
	return err
}

// writeOnce is call, but repeats only a write that was never sent.
func writeOnce[T any](ctx context.Context, s *Session, content op, write func() (T, error)) (none T, err error) {
	if err := s.checkSize([]op{content}); err != nil {
		return none, err
	}
	return call(ctx, s, func() (T, error) {
		value, err := write()
		if isConnectionLoss(err) && !errors.Is(err, zk.ErrNoServer) {
			err = fmt.Errorf("%w; look before trying again", ErrOutcomeUnknown)
		}
		return value, err
	})
}

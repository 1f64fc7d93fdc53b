package zkclient

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/go-zookeeper/zk"
)

// clusterRoots are the top-level znodes that Kafka or Gregor may have made, but for /consumers.
var clusterRoots = []string{
	"/admin", "/brokers", "/cluster", witnessPath, controllerPath, controllerEpochPath, "/delegation_token", "/feature", "/gregor",
	isrNoticesPath, "/kafka-acl", "/kafka-acl-changes", "/kafka-acl-extended", "/kafka-acl-extended-changes",
	producerIDBlockPath, logDirNoticesPath, "/migration",
}

// ErrNoCredentials refuses to secure a tree for nobody.
var ErrNoCredentials = errors.New("znodes cannot be secured without credentials")

// HoldsCluster reports whether a broker or a tool has begun a cluster here.
func (s *Session) HoldsCluster(ctx context.Context) (bool, error) {
	_, err := s.getACL(ctx, witnessPath)
	if isAbsent(err) {
		return false, nil
	}
	return err == nil, err
}

// Secured is what Secure did.
type Secured struct {
	// Changed counts the znodes that had another ACL.
	Changed int
	// Neighbour is set if ZooKeeper's root was left open, and names a znode in it that is another program's.
	Neighbour string
}

// Secure gives every znode of the cluster to the session's credentials, and takes away all other grants.
// Unless evenShared is set, it spares ZooKeeper's own root if that has other users.
func (s *Session) Secure(ctx context.Context, evenShared bool) (done Secured, err error) {
	if len(s.self) == 0 {
		return done, ErrNoCredentials
	}
	if s.chroot == "" && !evenShared {
		if done.Neighbour, err = s.neighbour(ctx); err != nil {
			return done, err
		}
	}
	if done.Neighbour == "" {
		if done.Changed, err = s.protectRoot(ctx, s.self); err != nil {
			return done, err
		}
	}
	changed, err := s.protectAll(ctx, s.self)
	done.Changed += changed
	return done, err
}

// Unsecure opens every znode of the cluster to all, and returns how many were not.
func (s *Session) Unsecure(ctx context.Context) (int, error) {
	changed, err := s.protectAll(ctx, nil)
	if err != nil {
		return changed, err
	}
	root, err := s.protectRoot(ctx, nil)
	return changed + root, err
}

func (s *Session) neighbour(ctx context.Context) (string, error) {
	root, err := s.getACL(ctx, "/")
	if err != nil || !isOpen(root.acl) {
		return "", err
	}
	names, err := s.children(ctx, "/")
	for _, name := range names {
		if path := "/" + name; !slices.Contains(clusterRoots, path) && path != consumersPath && name != "zookeeper" {
			return path, nil
		}
	}
	return "", err
}

// protectRoot leaves alone a root that ZooKeeper's administrator has closed to us.
func (s *Session) protectRoot(ctx context.Context, o owners) (int, error) {
	root, err := s.protect(ctx, "/", o)
	if errors.Is(err, ErrDenied) && !isOpen(root.before) {
		err = nil
	}
	return root.changes, err
}

// protectAll lists a znode's children only once it is closed, so nothing that a stranger adds is missed.
func (s *Session) protectAll(ctx context.Context, o owners) (changed int, err error) {
	for level := clusterRoots; len(level) > 0; {
		done, err := readEach(ctx, level, func(ctx context.Context, path string) (protected, error) {
			p, err := s.protect(ctx, path, o)
			if err == nil && p.isParent {
				p.children, err = s.children(ctx, path)
			}
			return p, err
		})
		if err != nil {
			return changed, err
		}
		var below []string
		for _, path := range level {
			if err := done.Unreadable[path]; err != nil {
				return changed, err
			}
			changed += done.Found[path].changes
			for _, child := range done.Found[path].children {
				below = append(below, path+"/"+child)
			}
		}
		level = below
	}
	return changed, nil
}

// protected is a znode that protect has dealt with.
type protected struct {
	before   []zk.ACL
	changes  int // 0 or 1
	isParent bool
	children []string
}

func (s *Session) protect(ctx context.Context, path string, o owners) (protected, error) {
	found, err := s.getACL(ctx, path)
	p, wanted := protected{before: found.acl, isParent: found.stat.NumChildren > 0}, o.aclOf(path)
	if err != nil || slices.Equal(found.acl, wanted) {
		return p, err
	}
	stat, err := call(ctx, s, func() (*zk.Stat, error) { return s.conn.SetACL(s.rooted(path), wanted, anyVersion) })
	switch {
	case errors.Is(err, zk.ErrNoNode):
		return p, ErrNotFound
	case errors.Is(err, zk.ErrNoAuth):
		return p, s.notOurs(path, ownersIn(found.acl))
	case err != nil:
		return p, fmt.Errorf("set the ACL of %q: %w", path, err)
	}
	p.changes, p.isParent = 1, stat.NumChildren > 0
	return p, nil
}

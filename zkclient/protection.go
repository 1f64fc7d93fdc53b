package zkclient

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-zookeeper/zk"
)

// Who may do what to a znode, in ZooKeeper's own ACLs. Kafka's ACLs are another matter.

// witnessPath stands for the whole tree: whoever owns it owns the cluster.
const witnessPath = "/config"

// secretRoots hold credentials and passwords.
var secretRoots = []string{"/config/users", brokerConfigsPath, "/delegation_token/tokens"}

var openACL = zk.WorldACL(zk.PermAll)

// Ownership says how a session protects the znodes that it creates.
type Ownership int

const (
	// AsFound gives them to the owners of the tree, and leaves them open if that is open or new.
	AsFound Ownership = iota
	// OwnIfNew is AsFound, but the session's credentials own a tree that it begins.
	OwnIfNew
	// Own gives them to the session's credentials. It is zookeeper.set.acl.
	Own
)

// owners are the identities that may change a tree. An open tree has none.
type owners []zk.ACL

func ownersFor(credentials []string) (o owners) {
	for _, credential := range credentials {
		user, password, _ := strings.Cut(credential, ":")
		if owner := zk.DigestACL(zk.PermAll, user, password)[0]; !slices.Contains(o, owner) {
			o = append(o, owner)
		}
	}
	return o
}

func ownersIn(acl []zk.ACL) owners {
	if isOpen(acl) {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(acl), func(entry zk.ACL) bool { return entry.Perms != zk.PermAll })
}

// isOpen reports whether acl lets anyone change a znode or its children.
func isOpen(acl []zk.ACL) bool {
	return slices.ContainsFunc(acl, func(entry zk.ACL) bool { return entry.Scheme == "world" && entry.Perms&^zk.PermRead != 0 })
}

func isWithin(path, root string) bool { return path == root || strings.HasPrefix(path, root+"/") }

func isWithinAny(path string, roots []string) bool {
	return slices.ContainsFunc(roots, func(root string) bool { return isWithin(path, root) })
}

// aclOf returns the ACL that a znode should have.
func (o owners) aclOf(path string) []zk.ACL {
	switch {
	case len(o) == 0 || isWithin(path, consumersPath):
		return openACL
	case isWithinAny(path, secretRoots):
		return o
	}
	return slices.Concat(o, zk.WorldACL(zk.PermRead))
}

// ownersOfNew returns those of the znodes that are about to be created. It asks each
// time, since a tree may be secured or opened in the life of a session.
func (s *Session) ownersOfNew(ctx context.Context) (owners, error) {
	if s.ownership == Own || s.ownership == AsFound && len(s.dialer.cfg.identities()) == 0 {
		return s.self, nil
	}
	found, err := s.getACL(ctx, witnessPath)
	switch {
	case isAbsent(err) && s.ownership == OwnIfNew:
		return s.self, nil
	case isAbsent(err):
		return nil, nil
	}
	// ZooKeeper blanks the hashes for a reader who is no owner.
	if slices.ContainsFunc(found.acl, func(entry zk.ACL) bool { return entry.Scheme == "digest" && strings.HasSuffix(entry.ID, ":x") }) {
		return nil, fmt.Errorf("write under %q: %w", witnessPath, s.denied)
	}
	return ownersIn(found.acl), err
}

// guarded is a znode's ACL as it was read.
type guarded struct {
	acl  []zk.ACL
	stat zk.Stat
}

func (s *Session) getACL(ctx context.Context, path string) (guarded, error) {
	g, err := call(ctx, s, func() (guarded, error) {
		acl, stat, err := s.conn.GetACL(s.rooted(path))
		if err != nil {
			return guarded{}, err
		}
		return guarded{acl, *stat}, nil
	})
	return g, s.readError(path, err)
}

// explain puts the remedy into ZooKeeper's bare NoAuth.
func (s *Session) explain(err error) error {
	if errors.Is(err, zk.ErrNoAuth) {
		return s.denied
	}
	return err
}

// CheckAccess fails with ErrDenied unless the session may change the cluster's fixed znodes. It changes nothing.
func (s *Session) CheckAccess(ctx context.Context) error {
	// ZooKeeper tests permission first, and no znode has this version.
	const impossibleVersion = -2

	paths := slices.Concat(basePaths, []string{controllerEpochPath, producerIDBlockPath})
	found, err := readEach(ctx, paths, s.getACL)
	if err != nil {
		return err
	}
	for _, path := range paths {
		g, present := found.Found[path]
		if err := found.Unreadable[path]; err != nil && path != consumersPath {
			return err
		} else if !present || isOpen(g.acl) || path == consumersPath {
			continue
		}
		_, err := s.commit(ctx, setOp(path, nil, impossibleVersion))
		if errors.Is(err, ErrDenied) {
			return s.notOurs(path, ownersIn(g.acl))
		} else if !isConflict(err) {
			return err
		}
	}
	return nil
}

func (s *Session) notOurs(path string, o owners) error {
	denied := s.denied
	var names []string
	for _, owner := range o {
		switch owner.Scheme {
		case "digest":
			owner.ID, _, _ = strings.Cut(owner.ID, ":")
		case "sasl", "x509":
			denied = denial("Gregor has only digest credentials, so first run Kafka's own zookeeper-security-migration.sh --zookeeper.acl unsecure, " +
				"or see docs/zookeeper-security.md")
		}
		names = append(names, owner.Scheme+":"+owner.ID)
	}
	return fmt.Errorf("znode %q belongs to %q: %w", s.rooted(path), names, denied)
}

package zkclient

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/go-zookeeper/zk"
)

// unfinishedCopyPath marks a tree that is being copied into, and names the cluster that it is for.
const unfinishedCopyPath = "/gregor_unfinished_copy"

// A Tree is the lasting znodes of a server that nothing is writing to. It may hold several clusters, each under a chroot.
type Tree struct {
	// nodes has parents first. clusterIDs are apart, since a broker with data refuses a tree that lacks its id.
	nodes, clusterIDs []node
	// acls are by path, the root's among them.
	acls map[string][]zk.ACL
}

// Len returns the number of znodes.
func (t Tree) Len() int { return len(t.nodes) + len(t.clusterIDs) }

// ReadTree reads what another server needs in order to take this one's place. The session must have no chroot.
func (s *Session) ReadTree(ctx context.Context) (tree Tree, err error) {
	names, err := s.children(ctx, "/")
	if err != nil {
		return tree, err
	}
	var roots []string
	for _, name := range names {
		if name != "zookeeper" {
			roots = append(roots, "/"+name)
		}
	}
	paths, err := s.subtrees(ctx, roots...)
	if err != nil {
		return tree, err
	}
	read, err := readEach(ctx, paths, s.get)
	if err != nil {
		return tree, err
	}
	guards, err := readEach(ctx, append(slices.Clip(paths), "/"), s.getACL)
	if err != nil {
		return tree, err
	}
	tree.acls = map[string][]zk.ACL{"/": guards.Found["/"].acl}
	for _, path := range paths {
		tree.acls[path] = guards.Found[path].acl
		switch n := read.Found[path]; {
		case read.Unreadable[path] != nil:
			return tree, read.Unreadable[path]
		case n.stat.EphemeralOwner != 0 || isNotice(path):
		case strings.HasSuffix(path, clusterIDPath):
			tree.clusterIDs = append(tree.clusterIDs, n)
		default:
			tree.nodes = append(tree.nodes, withoutBrokerEpochs(n))
		}
	}
	if len(tree.clusterIDs) == 0 {
		return tree, errors.New("it holds no cluster")
	}
	return tree, nil
}

// Secure gives the open znodes of the tree's clusters the ACLs of zookeeper.set.acl, for the session's credentials.
func (t Tree) Secure(s *Session) error {
	if len(s.self) == 0 {
		return ErrNoCredentials
	}
	for _, id := range t.clusterIDs {
		chroot := strings.TrimSuffix(id.path, clusterIDPath)
		for path, acl := range t.acls {
			if isWithin(path, chroot) && isOpen(acl) {
				t.acls[path] = s.self.aclOf(strings.TrimPrefix(path, chroot))
			}
		}
	}
	return nil
}

// ExposesSecrets reports whether anyone could read the credentials of a cluster in the tree.
func (t Tree) ExposesSecrets() bool {
	return slices.ContainsFunc(t.clusterIDs, func(id node) bool {
		return isOpen(t.acls[strings.TrimSuffix(id.path, clusterIDPath)+witnessPath])
	})
}

func (t Tree) createOp(n node) op {
	return op{kind: opCreate, path: n.path, data: n.data, acl: t.acls[n.path]}
}

// checkOwner refuses, before anything is written, a tree whose ACLs would lock the session out halfway.
func (s *Session) checkOwner(tree Tree) error {
	for _, n := range tree.nodes {
		acl := tree.acls[n.path]
		admits := func(entry zk.ACL) bool { return entry.Scheme != "digest" || slices.Contains(s.self, entry) }
		if o := ownersIn(acl); len(o) > 0 && !slices.ContainsFunc(o, admits) {
			return s.notOurs(n.path, o)
		}
	}
	return nil
}

// isNotice reports a znode that is only for brokers which are running. In another server its number would be given out again.
func isNotice(name string) bool {
	return slices.ContainsFunc([]string{configChangesPath, isrNoticesPath, logDirNoticesPath, "/kafka-acl-changes", "/kafka-acl-extended-changes"},
		func(parent string) bool { return strings.HasSuffix(path.Dir(name), parent) })
}

// withoutBrokerEpochs is needed because those are one server's zxids. Another could give a restarted broker the same, and it would pass for steady.
func withoutBrokerEpochs(n node) node {
	if state, err := decodeState(n); err == nil && len(state.BrokerEpochs) > 0 {
		state.BrokerEpochs = nil
		n.data = encodeState(state)
	}
	return n
}

// WriteTree creates the tree's znodes with their ACLs, checks them, and only then makes them a cluster.
// It overwrites nothing but what an earlier call left unfinished. progress is told how many more are written.
func (s *Session) WriteTree(ctx context.Context, tree Tree, progress func(znodes int)) error {
	if err := s.checkOwner(tree); err != nil {
		return err
	}
	if err := s.makeRoomFor(ctx, tree); err != nil {
		return err
	}
	var ops []op
	for _, n := range tree.nodes {
		ops = append(ops, tree.createOp(n))
		// This one's version is the counter of generated broker ids.
		for version := int32(0); version < n.stat.Version && strings.HasSuffix(n.path, brokerSequencePath); version++ {
			ops = append(ops, setOp(n.path, n.data, version))
		}
	}
	if err := s.commitInBatches(ctx, ops, progress); err != nil {
		return err
	}
	written, err := readEach(ctx, pathsOf(tree.nodes), s.get)
	if err != nil {
		return err
	}
	for _, n := range tree.nodes {
		if copied, found := written.Found[n.path]; !found || !bytes.Equal(copied.data, n.data) {
			return fmt.Errorf("%q changed during the copy", n.path)
		}
	}
	// The ensemble's own root is not ours to close.
	if root := tree.acls["/"]; s.chroot != "" && !isOpen(root) {
		if _, err := s.Raw().SetACL(ctx, "/", root, anyVersion); err != nil {
			return fmt.Errorf("set the ACL of the chroot: %w", s.explain(err))
		}
	}
	ops = []op{deleteOp(unfinishedCopyPath, anyVersion)}
	for _, n := range tree.clusterIDs {
		ops = append(ops, tree.createOp(n))
	}
	_, err = s.commit(ctx, ops...)
	return err
}

func pathsOf(nodes []node) []string {
	paths := make([]string, len(nodes))
	for i, n := range nodes {
		paths[i] = n.path
	}
	return paths
}

func (s *Session) makeRoomFor(ctx context.Context, tree Tree) error {
	roots := slices.DeleteFunc(pathsOf(tree.nodes), func(name string) bool { return path.Dir(name) != "/" })
	if err := s.catchUp(ctx); err != nil {
		return err
	}
	present, err := readEach(ctx, slices.Concat(roots, pathsOf(tree.clusterIDs), []string{unfinishedCopyPath}), s.get)
	if err != nil {
		return err
	}
	if len(present.Found) == 0 {
		_, err := s.commit(ctx, createOp(unfinishedCopyPath, tree.clusterIDs[0].data))
		return err
	}
	for _, id := range tree.clusterIDs {
		if n, found := present.Found[id.path]; found && bytes.Equal(n.data, id.data) {
			return errors.New("it holds this cluster already")
		} else if found {
			return errors.New("it holds another cluster")
		}
	}
	if !bytes.Equal(present.Found[unfinishedCopyPath].data, tree.clusterIDs[0].data) {
		return fmt.Errorf("it has %q already", slices.Sorted(maps.Keys(present.Found))[0])
	}
	leftovers, err := s.subtrees(ctx, slices.DeleteFunc(roots, func(root string) bool { return present.Found[root].path == "" })...)
	if err != nil {
		return err
	}
	var ops []op
	for _, leftover := range slices.Backward(leftovers) {
		ops = append(ops, deleteOp(leftover, anyVersion))
	}
	return s.commitInBatches(ctx, ops, func(int) {})
}

func (s *Session) commitInBatches(ctx context.Context, ops []op, progress func(int)) error {
	for len(ops) > 0 {
		n, size := 0, 0
		for ; n < len(ops) && (n == 0 || size+s.size(ops[n:n+1]) <= batchBytes); n++ {
			size += s.size(ops[n : n+1])
		}
		if _, err := s.commit(ctx, ops[:n]...); err != nil {
			return err
		}
		progress(n)
		ops = ops[n:]
	}
	return nil
}

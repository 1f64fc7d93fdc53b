package embedded

import (
	"fmt"
	"slices"
	"time"
)

// txn is a series of changes to the tree that share a zxid and can be undone
// together. An operation that fails changes nothing. Each tests its conditions
// in Apache ZooKeeper's order, so that a request with two flaws gets the same
// code from both.
type txn struct {
	tree      *tree
	who       *identity // of the client; nil for the server's own changes
	zxid, now int64
	undo      []replaced
	events    []occurrence
}

// replaced is what was at path before a change: nil if nothing.
type replaced struct {
	path string
	node *node
}

func (t *tree) begin() *txn {
	return &txn{tree: t, zxid: t.zxid + 1, now: time.Now().UnixMilli()}
}

func (x *txn) put(path string, n *node) {
	x.undo = append(x.undo, replaced{path, x.tree.nodes[path]})
	x.tree.put(path, n)
}

func (x *txn) announce(kind eventType, path string) {
	x.events = append(x.events, occurrence{event{kind, path}, x.tree.nodes[path]})
}

// rollBack undoes whatever has not been published.
func (x *txn) rollBack() {
	for _, old := range slices.Backward(x.undo) {
		x.tree.put(old.path, old.node)
	}
}

// publish makes x final: it goes into the next commit and fires its watches.
func (s *Server) publish(x *txn) {
	s.tree.zxid = x.zxid
	for _, old := range x.undo {
		s.pending.paths[old.path] = struct{}{}
	}
	x.undo = nil
	s.work.Signal()
	for _, ev := range x.events {
		s.fire(ev)
	}
}

// create returns the new node's path, which for a sequential node is longer
// than the one asked for.
func (x *txn) create(path string, data []byte, acl []grant, mode int32, session int64) (string, code) {
	acl, valid := x.who.resolve(acl)
	switch {
	case mode < 0 || mode > modeLast || !splittable(path):
		return "", codeBadArguments
	case mode >= modeContainer:
		return "", codeUnimplemented
	case !valid:
		return "", codeInvalidACL
	}
	parentPath, _ := splitPath(path)
	parent := x.tree.nodes[parentPath]
	if parent == nil {
		return "", codeNoNode
	}
	if !x.who.may(mayCreate, parent) {
		return "", codeNoAuth
	}
	if mode&flagSequential != 0 {
		path = fmt.Sprintf("%s%010d", path, parent.births)
	}
	switch {
	case !validPath(path):
		return "", codeBadArguments
	case x.tree.nodes[path] != nil:
		return "", codeNodeExists
	case parent.owner != 0:
		return "", codeNoChildrenForEphemerals
	}
	n := &node{data: data, acl: acl, czxid: x.zxid, mzxid: x.zxid, pzxid: x.zxid, ctime: x.now, mtime: x.now}
	if mode&flagEphemeral != 0 {
		n.owner = session
	}
	x.put(path, n)
	x.announce(nodeCreated, path)
	x.childrenChanged(parentPath, 1)
	return path, codeOK
}

func (x *txn) delete(path string, version int32) code {
	if !splittable(path) || path == rootPath || path == reservedPath {
		return codeBadArguments
	}
	parentPath, _ := splitPath(path)
	switch n, parent := x.tree.nodes[path], x.tree.nodes[parentPath]; {
	case parent != nil && !x.who.may(mayDelete, parent):
		return codeNoAuth
	case n == nil:
		return codeNoNode
	case !versionMatches(version, n.version):
		return codeBadVersion
	case len(x.tree.children[path]) > 0:
		return codeNotEmpty
	}
	x.remove(path)
	return codeOK
}

// remove deletes a node that exists and has no children.
func (x *txn) remove(path string) {
	x.announce(nodeDeleted, path)
	x.put(path, nil)
	parentPath, _ := splitPath(path)
	x.childrenChanged(parentPath, 0)
}

func (x *txn) childrenChanged(path string, births int32) {
	changed := *x.tree.nodes[path]
	changed.births += births
	changed.pzxid = x.zxid
	x.put(path, &changed)
	x.announce(nodeChildrenChanged, path)
}

func (x *txn) check(path string, version, permission int32) code {
	n := x.tree.nodes[path]
	switch {
	case !validPath(path):
		return codeBadArguments
	case n == nil:
		return codeNoNode
	case !x.who.may(permission, n):
		return codeNoAuth
	case !versionMatches(version, n.version):
		return codeBadVersion
	}
	return codeOK
}

func (x *txn) setData(path string, data []byte, version int32) code {
	if result := x.check(path, version, mayWrite); result != codeOK {
		return result
	}
	changed := *x.tree.nodes[path]
	changed.data, changed.mzxid, changed.mtime = data, x.zxid, x.now
	changed.version++
	x.put(path, &changed)
	x.announce(nodeDataChanged, path)
	return codeOK
}

func (x *txn) setACL(path string, acl []grant, version int32) code {
	n := x.tree.nodes[path]
	acl, valid := x.who.resolve(acl)
	switch {
	case !validPath(path):
		return codeBadArguments
	case !valid:
		return codeInvalidACL
	case n == nil:
		return codeNoNode
	case !x.who.may(mayAdminister, n):
		return codeNoAuth
	case !versionMatches(version, n.aversion):
		return codeBadVersion
	}
	changed := *n
	changed.acl = acl
	changed.aversion++
	x.put(path, &changed)
	return codeOK
}

func versionMatches(expected, actual int32) bool {
	return expected == anyVersion || expected == actual
}

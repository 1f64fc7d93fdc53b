package embedded

// node is a znode. Nodes are never changed in place: a write puts a changed
// copy in the tree, so undoing it is putting the old one back.
type node struct {
	data                []byte
	acl                 []grant
	czxid, mzxid, pzxid int64
	ctime, mtime        int64
	// owner is the session of an ephemeral node, otherwise 0.
	owner             int64
	version, aversion int32
	// births counts the children ever created, and numbers sequential ones.
	births int32
}

func (n *node) encode(e *encoder) {
	e.bytes(n.data)
	encodeACL(e, n.acl)
	for _, v := range []int64{n.czxid, n.mzxid, n.pzxid, n.ctime, n.mtime, n.owner} {
		e.int64(v)
	}
	for _, v := range []int32{n.version, n.aversion, n.births} {
		e.int32(v)
	}
}

func decodeNode(d *decoder) *node {
	return &node{
		data: d.bytes(), acl: decodeACL(d),
		czxid: d.int64(), mzxid: d.int64(), pzxid: d.int64(),
		ctime: d.int64(), mtime: d.int64(), owner: d.int64(),
		version: d.int32(), aversion: d.int32(), births: d.int32(),
	}
}

// tree is every znode as of zxid.
type tree struct {
	zxid       int64
	nodes      map[string]*node
	children   index[string, string] // names by parent path
	ephemerals index[int64, string]  // paths by session
}

func newTree() *tree {
	t := &tree{nodes: map[string]*node{}, children: index[string, string]{}, ephemerals: index[int64, string]{}}
	t.put(rootPath, &node{data: []byte{}, acl: openACL})
	t.put(reservedPath, &node{data: []byte{}, acl: openACL})
	return t
}

// put sets the node at path, or removes it if n is nil.
func (t *tree) put(path string, n *node) {
	parent, name := splitPath(path)
	old := t.nodes[path]
	if n == nil {
		delete(t.nodes, path)
		t.children.remove(parent, name)
		t.ephemerals.remove(old.owner, path)
		return
	}
	t.nodes[path] = n
	if old == nil && path != rootPath {
		t.children.add(parent, name)
	}
	if n.owner != 0 {
		t.ephemerals.add(n.owner, path)
	}
}

// encodeStat writes the Stat of the node at path, which must exist.
func (t *tree) encodeStat(e *encoder, path string) {
	n := t.nodes[path]
	children := int32(len(t.children[path]))
	deaths := n.births - children
	e.int64(n.czxid)
	e.int64(n.mzxid)
	e.int64(n.ctime)
	e.int64(n.mtime)
	e.int32(n.version)
	e.int32(n.births + deaths) // cversion
	e.int32(n.aversion)
	e.int64(n.owner)
	e.int32(int32(len(n.data)))
	e.int32(children)
	e.int64(n.pzxid)
}

package embedded

// watchOverhead is roughly what a watch costs in memory besides its path.
const watchOverhead = 200

// watch is an interest in a node's existence and data, or in its children. It
// belongs to a connection and fires once.
type watch struct {
	path     string
	children bool
}

func (w watch) size() int { return len(w.path) + watchOverhead }

type event struct {
	kind eventType
	path string
}

func (c *conn) watch(w watch) {
	if _, set := c.watches[w]; !set {
		c.watches[w] = struct{}{}
		c.watchBytes += w.size()
		c.server.watchers.add(w, c)
	}
}

func (c *conn) unwatch(w watch) {
	if _, set := c.watches[w]; set {
		delete(c.watches, w)
		c.watchBytes -= w.size()
		c.server.watchers.remove(w, c)
	}
}

// occurrence is an event with the node that it happened to.
type occurrence struct {
	event
	node *node
}

// fire queues ev for its watchers, ahead of any reply that could show the change.
// One that may not read the node loses its watch and hears nothing.
func (s *Server) fire(ev occurrence) {
	data, children := watch{path: ev.path}, watch{path: ev.path, children: true}
	fired := []watch{data}
	switch ev.kind {
	case nodeChildrenChanged:
		fired = []watch{children}
	case nodeDeleted:
		fired = []watch{data, children}
	}
	for _, w := range fired {
		for c := range s.watchers[w] {
			if c.who.may(mayRead, ev.node) {
				c.notify(ev.event)
			}
			// One event serves all of a connection's watches.
			for _, served := range fired {
				c.unwatch(served)
			}
		}
	}
}

func (c *conn) notify(ev event) {
	e := encodeReplyHeader(eventXid, eventZxid, codeOK)
	e.int32(int32(ev.kind))
	e.int32(stateSyncConnected)
	e.string(ev.path)
	c.send(e.buf)
}

// setWatches restores the watches of a client that has reconnected, and fires
// those that it missed since the last zxid it saw.
func (c *conn) setWatches(d *decoder) code {
	seen := d.int64()
	paths := func() []string { return decodeVector(d, (*decoder).string) }
	onData, onCreation, onChildren := paths(), paths(), paths()
	if d.err != nil {
		return codeMarshallingError
	}
	nodes := c.server.tree.nodes
	for _, path := range onData {
		switch n := nodes[path]; {
		case n == nil:
			c.notify(event{nodeDeleted, path})
		case n.mzxid > seen:
			c.notify(event{nodeDataChanged, path})
		default:
			c.watch(watch{path: path})
		}
	}
	for _, path := range onCreation {
		if nodes[path] != nil {
			c.notify(event{nodeCreated, path})
		} else {
			c.watch(watch{path: path})
		}
	}
	for _, path := range onChildren {
		switch n := nodes[path]; {
		case n == nil:
			c.notify(event{nodeDeleted, path})
		case n.pzxid > seen:
			c.notify(event{nodeChildrenChanged, path})
		default:
			c.watch(watch{path: path, children: true})
		}
	}
	return codeOK
}

package embedded

import (
	"fmt"
	"maps"
	"slices"
)

// request answers one request of an established session. An error ends the
// connection.
func (c *conn) request(d *decoder) error {
	xid, op := d.int32(), opcode(d.int32())
	if d.err != nil {
		return d.err
	}
	c.server.touch(c.session)
	var body encoder
	result := c.dispatch(op, d, &body)
	if c.watchBytes > maxWatchBytes {
		return fmt.Errorf("its watches take more than %d bytes", maxWatchBytes)
	}
	zxid := c.server.tree.zxid
	if op == opAuth {
		zxid = 0 // The client has yet to ask for the events that it missed, and must not take them for seen.
	}
	c.send(encodeReplyHeader(xid, zxid, result).buf, body.buf)
	if op == opCloseSession || result == codeAuthFailed {
		c.finish()
	}
	return nil
}

// dispatch carries out a request, and encodes a reply only if it returns OK.
func (c *conn) dispatch(op opcode, d *decoder, reply *encoder) code {
	if c.isStranger() && op != opPing && op != opAuth && op != opCloseSession {
		return codeNoAuth
	}
	switch op {
	case opPing:
		return codeOK
	case opExists, opGetData, opGetChildren, opGetChildren2, opGetACL:
		return c.get(op, d, reply)
	case opSync:
		return syncPath(d, reply)
	case opMulti:
		return c.multi(d, reply)
	case opSetWatches:
		return c.setWatches(d)
	case opAuth:
		return c.authenticate(d)
	case opCloseSession:
		c.server.endSession(c.session)
		return codeOK
	}
	w, ok := decodeWrite(op, d)
	switch {
	case !ok:
		return codeUnimplemented
	case d.err != nil:
		return codeMarshallingError
	}
	return c.single(w, reply)
}

// get serves the requests that read one node.
func (c *conn) get(op opcode, d *decoder, reply *encoder) code {
	path := d.string()
	watched := op != opGetACL && d.bool()
	if d.err != nil {
		return codeMarshallingError
	}
	t := c.server.tree
	n := t.nodes[path]
	if n != nil && op != opExists && !c.who.may(neededToRead(op), n) {
		return codeNoAuth
	}
	if watched && (n != nil || op == opExists) {
		c.watch(watch{path: path, children: op == opGetChildren || op == opGetChildren2})
	}
	if n == nil {
		return codeNoNode
	}
	switch op {
	case opGetData:
		reply.bytes(n.data)
	case opGetACL:
		encodeACL(reply, c.who.view(n))
	case opGetChildren, opGetChildren2:
		encodeVector(reply, slices.Sorted(maps.Keys(t.children[path])), (*encoder).string)
	}
	if op != opGetChildren {
		t.encodeStat(reply, path)
	}
	return codeOK
}

func neededToRead(op opcode) int32 {
	if op == opGetACL {
		return mayRead | mayAdminister
	}
	return mayRead
}

// syncPath only echoes the path: every reply waits for all earlier writes.
func syncPath(d *decoder, reply *encoder) code {
	path := d.string()
	if d.err != nil {
		return codeMarshallingError
	}
	reply.string(path)
	return codeOK
}

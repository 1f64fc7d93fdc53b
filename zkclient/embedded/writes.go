package embedded

// write is a decoded request to change the tree, alone or as part of a multi.
type write struct {
	op      opcode
	path    string
	data    []byte
	acl     []grant
	mode    int32
	version int32
}

// decodeWrite reports false if op is not a write.
func decodeWrite(op opcode, d *decoder) (write, bool) {
	switch op {
	case opCreate, opCreate2:
		return write{op: op, path: d.string(), data: d.bytes(), acl: decodeACL(d), mode: d.int32()}, true
	case opDelete, opCheck:
		return write{op: op, path: d.string(), version: d.int32()}, true
	case opSetData:
		return write{op: op, path: d.string(), data: d.bytes(), version: d.int32()}, true
	case opSetACL:
		return write{op: op, path: d.string(), acl: decodeACL(d), version: d.int32()}, true
	default:
		return write{}, false
	}
}

// apply makes one change within x and, if it succeeds, encodes its result.
func (c *conn) apply(x *txn, w write, reply *encoder) code {
	var result code
	path := w.path
	switch w.op {
	case opCreate, opCreate2:
		path, result = x.create(w.path, w.data, w.acl, w.mode, c.session.id)
	case opDelete:
		result = x.delete(w.path, w.version)
	case opCheck:
		result = x.check(w.path, w.version, mayRead)
	case opSetData:
		result = x.setData(w.path, w.data, w.version)
	case opSetACL:
		result = x.setACL(w.path, w.acl, w.version)
	}
	if result != codeOK {
		return result
	}
	if w.op == opCreate || w.op == opCreate2 {
		reply.string(path)
	}
	if w.op == opCreate2 || w.op == opSetData || w.op == opSetACL {
		x.tree.encodeStat(reply, path)
	}
	return codeOK
}

// transact keeps the changes that change makes only if it returns OK, and so not if it panics.
func (c *conn) transact(change func(*txn) code) code {
	x := c.server.tree.begin()
	x.who = &c.who
	defer x.rollBack()
	result := change(x)
	if result == codeOK && len(x.undo) > 0 {
		c.server.publish(x)
	}
	return result
}

func (c *conn) single(w write, reply *encoder) code {
	return c.transact(func(x *txn) code { return c.apply(x, w, reply) })
}

// multi applies all of its writes or none. A write that fails is reported in
// the body of the reply, not in its header.
func (c *conn) multi(d *decoder, reply *encoder) code {
	writes, result := decodeMulti(d)
	if result != codeOK {
		return result
	}
	c.transact(func(x *txn) code {
		for i, w := range writes {
			encodeMultiHeader(reply, w.op, false, codeOK)
			if result := c.apply(x, w, reply); result != codeOK {
				*reply = encodeFailedMulti(len(writes), i, result)
				return result
			}
		}
		encodeMultiEnd(reply)
		return codeOK
	})
	return codeOK
}

func decodeMulti(d *decoder) ([]write, code) {
	var writes []write
	for {
		op, done, _ := opcode(d.int32()), d.bool(), d.int32()
		if d.err != nil {
			return nil, codeMarshallingError
		}
		if done {
			return writes, codeOK
		}
		w, ok := decodeWrite(op, d)
		if !ok || op == opSetACL {
			return nil, codeUnimplemented
		}
		writes = append(writes, w)
	}
}

// encodeFailedMulti marks the writes before the failed one OK, though they
// were undone, and those after it RuntimeInconsistency.
func encodeFailedMulti(writes, failed int, cause code) encoder {
	var e encoder
	for i := range writes {
		result := codeOK
		if i == failed {
			result = cause
		} else if i > failed {
			result = codeRuntimeInconsistency
		}
		encodeMultiHeader(&e, opError, false, result)
		e.int32(int32(result))
	}
	encodeMultiEnd(&e)
	return e
}

func encodeMultiHeader(e *encoder, op opcode, done bool, result code) {
	e.int32(int32(op))
	e.bool(done)
	e.int32(int32(result))
}

func encodeMultiEnd(e *encoder) { encodeMultiHeader(e, opError, true, -1) }

package zkclient

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/go-zookeeper/zk"
)

// NoVersion is the version of a znode that does not exist yet.
const NoVersion int32 = -1

// anyVersion makes a write unconditional.
const anyVersion int32 = -1

const (
	// maxWriteBytes bounds one atomic write. ZooKeeper drops the connection on a
	// request over 1 MiB.
	maxWriteBytes = 1_000_000

	// batchBytes is the size at which independent writes are split.
	batchBytes = 256 << 10

	// opOverheadBytes covers an operation's header, lengths, open ACL and flags.
	opOverheadBytes = 48

	// grantOverheadBytes covers an ACL entry's permissions and lengths.
	grantOverheadBytes = 12
)

type opKind int

const (
	opCreate opKind = iota
	opSet
	opDelete
	opCheck
)

// op is one step of an atomic write.
type op struct {
	kind    opKind
	path    string
	data    []byte
	version int32
	flags   int32
	acl     []zk.ACL // of a new znode; commit chooses it if it is nil
}

func createOp(path string, data []byte) op { return op{kind: opCreate, path: path, data: data} }

func ephemeralOp(path string, data []byte) op {
	return op{kind: opCreate, path: path, data: data, flags: zk.FlagEphemeral}
}

func sequentialOp(prefix string, data []byte) op {
	return op{kind: opCreate, path: prefix, data: data, flags: zk.FlagSequence}
}

func setOp(path string, data []byte, version int32) op {
	return op{kind: opSet, path: path, data: data, version: version}
}

// putOp replaces the given version of a znode, or with NoVersion creates it.
func putOp(path string, data []byte, version int32) op {
	if version == NoVersion {
		return createOp(path, data)
	}
	return setOp(path, data, version)
}

func deleteOp(path string, version int32) op { return op{kind: opDelete, path: path, version: version} }
func checkOp(path string, version int32) op  { return op{kind: opCheck, path: path, version: version} }

// request returns the operation as the library's Multi takes it.
func (o op) request(chroot string) any {
	path := chroot + o.path
	switch o.kind {
	case opCreate:
		return &zk.CreateRequest{Path: path, Data: o.data, Acl: o.acl, Flags: o.flags}
	case opSet:
		return &zk.SetDataRequest{Path: path, Data: o.data, Version: o.version}
	case opDelete:
		return &zk.DeleteRequest{Path: path, Version: o.version}
	default:
		return &zk.CheckVersionRequest{Path: path, Version: o.version}
	}
}

// refusal is ZooKeeper's answer to a write of which it applied nothing.
type refusal struct {
	index int // of the operation at fault
	op    op
	err   error
}

func (r *refusal) Error() string { return fmt.Sprintf("write %q: %v", r.op.path, r.err) }
func (r *refusal) Unwrap() error { return r.err }

func isTaken(err error) bool { return errors.Is(err, zk.ErrNodeExists) }

// isOrphan reports whether a write tried to create a znode with no parent.
func isOrphan(err error) bool {
	r, ok := errors.AsType[*refusal](err)
	return ok && r.op.kind == opCreate && errors.Is(err, zk.ErrNoNode)
}

// isConflict reports whether a write failed because the tree is not as it was
// read. That may be the doing of the same write, sent twice.
func isConflict(err error) bool {
	return isAny(err, zk.ErrNodeExists, zk.ErrBadVersion, zk.ErrNoNode) && !isOrphan(err)
}

func (s *Session) size(ops []op) int {
	size := 0
	for _, o := range ops {
		size += opOverheadBytes + len(s.chroot) + len(o.path) + len(o.data)
		if o.acl == nil && o.kind == opCreate {
			o.acl = s.self // the likeliest
		}
		for _, entry := range o.acl {
			if entry.Scheme != "world" {
				size += grantOverheadBytes + len(entry.Scheme) + len(entry.ID)
			}
		}
	}
	return size
}

func (s *Session) checkSize(ops []op) error {
	if size := s.size(ops); size > maxWriteBytes {
		return fmt.Errorf("%w: it takes %d bytes, and one write holds %d", ErrTooLarge, size, maxWriteBytes)
	}
	return nil
}

// commit applies all of ops or none. It sends them again if the reply is lost,
// so they must either conflict with themselves or be harmless to repeat.
func (s *Session) commit(ctx context.Context, ops ...op) ([]zk.MultiResponse, error) {
	ops, err := s.withACLs(ctx, ops)
	if err != nil {
		return nil, err
	}
	if err := s.checkSize(ops); err != nil {
		return nil, err
	}
	requests := make([]any, len(ops))
	for i, o := range ops {
		requests[i] = o.request(s.chroot)
	}
	results, err := call(ctx, s, func() ([]zk.MultiResponse, error) { return s.conn.Multi(requests...) })
	if i := slices.IndexFunc(results, func(r zk.MultiResponse) bool { return r.Error != nil }); i >= 0 {
		return nil, &refusal{index: i, op: ops[i], err: s.explain(results[i].Error)}
	}
	if err != nil {
		return nil, fmt.Errorf("write %q: %w", ops[len(ops)-1].path, s.explain(err))
	}
	return results, nil
}

// withACLs returns ops with an ACL for each new znode.
func (s *Session) withACLs(ctx context.Context, ops []op) (_ []op, err error) {
	lacksACL := func(o op) bool { return o.kind == opCreate && o.acl == nil }
	var owners owners
	if slices.ContainsFunc(ops, func(o op) bool { return lacksACL(o) && !isWithin(o.path, consumersPath) }) {
		owners, err = s.ownersOfNew(ctx)
	}
	ops = slices.Clone(ops)
	for i, o := range ops {
		if lacksACL(o) {
			ops[i].acl = owners.aclOf(o.path)
		}
	}
	return ops, err
}

// commitUnderBase is commit for writes that may come before any broker has
// created the base paths.
func (s *Session) commitUnderBase(ctx context.Context, ops ...op) ([]zk.MultiResponse, error) {
	results, err := s.commit(ctx, ops...)
	if !isOrphan(err) {
		return results, err
	}
	if err := s.CreateBasePaths(ctx); err != nil {
		return nil, err
	}
	return s.commit(ctx, ops...)
}

// encode returns the JSON of a znode's data.
func encode(value any) []byte {
	var data bytes.Buffer
	encoder := json.NewEncoder(&data)
	encoder.SetEscapeHTML(false) // Kafka writes <default> as it is
	if err := encoder.Encode(value); err != nil {
		panic(err) // only this package's own plain types come here
	}
	return bytes.TrimSuffix(data.Bytes(), []byte("\n"))
}

package zkclient

import (
	"context"
	"errors"
	"fmt"
	"slices"
)

// aclEditsPerWrite is how many resources are read together and then written together.
const aclEditsPerWrite = 256

// ACLEdit is given a copy of a resource's entries, and returns those that it is to have.
type ACLEdit func(ACLResource, []ACLEntry) []ACLEntry

// EditACLs changes the ACLs of distinct resources, each together with the notice that
// tells the brokers. After a conflict or a lost reply edit runs again on the new entries.
// It returns the resources that were not changed, and why.
func (s *Session) EditACLs(ctx context.Context, resources []ACLResource, edit ACLEdit) (failed map[ACLResource]error) {
	failed = map[ACLResource]error{}
	left := slices.DeleteFunc(slices.Clone(resources), func(r ACLResource) bool {
		if err := r.Check(); err != nil {
			failed[r] = err
		}
		return failed[r] != nil
	})
	// An edit that finds nothing to do writes nothing, so no version would catch a read from the past.
	err := s.catchUp(ctx)
	for err == nil && len(left) > 0 {
		var settled int
		settled, err = s.tryACLEdits(ctx, left[:min(len(left), aclEditsPerWrite)], edit, failed)
		left = left[settled:]
	}
	for _, r := range left {
		if failed[r] == nil {
			failed[r] = err
		}
	}
	return failed
}

// tryACLEdits makes one attempt at one write, and returns how many of the first resources it has settled.
//
// A version alone cannot guard an edit: a znode that is deleted and made anew starts from 0
// again. So a deletion raises the version of the parent, which each edit checks as well.
func (s *Session) tryACLEdits(ctx context.Context, resources []ACLResource, edit ACLEdit, failed map[ACLResource]error) (settled int, err error) {
	parents, err := s.aclParentVersions(ctx, resources)
	if err != nil {
		return 0, err
	}
	stored, err := readEach(ctx, resources, func(ctx context.Context, r ACLResource) (node, error) { return s.get(ctx, r.path()) })
	if err != nil {
		return 0, err
	}

	var ops []op
	var owners []ACLResource // of each op
	for _, r := range resources {
		if err := stored.Unreadable[r]; err != nil {
			failed[r] = err
		}
		if failed[r] != nil {
			settled++
			continue
		}
		parent := r.parentPath()
		change, err := aclChange(r, stored.Found[r], parents[parent], edit)
		if err == nil && s.checkSize(change) != nil {
			err = fmt.Errorf("the ACLs of %s %q would be %w, where they share one znode of at most %d bytes; use fewer principals or hosts, or spread them over prefixes",
				ACLWord(r.Type), r.Name, ErrTooLarge, maxWriteBytes)
		}
		if err != nil {
			failed[r], change = err, nil
		}
		if len(ops) > 0 && s.size(ops)+s.size(change) > batchBytes {
			break
		}
		if len(change) > 0 && change[0].kind == opSet {
			parents[parent]++
		}
		ops, owners = append(ops, change...), append(owners, slices.Repeat([]ACLResource{r}, len(change))...)
		settled++
	}
	if len(ops) == 0 {
		return settled, nil
	}

	_, err = s.commit(ctx, ops...)
	switch refused, ok := errors.AsType[*refusal](err); {
	case err == nil:
		return settled, nil
	case isOrphan(err):
		return 0, s.CreateACLPaths(ctx)
	case isConflict(err):
		return 0, nil
	case ok:
		failed[owners[refused.index]] = err
		return 0, nil
	}
	return 0, err
}

// aclParentVersions creates the parents if they are missing.
func (s *Session) aclParentVersions(ctx context.Context, resources []ACLResource) (map[string]int32, error) {
	versions := map[string]int32{}
	for _, r := range resources {
		parent := r.parentPath()
		for _, known := versions[parent]; !known; {
			version, err := s.version(ctx, parent)
			if known = version != NoVersion; err == nil && !known {
				err = s.CreateACLPaths(ctx)
			}
			if err != nil {
				return nil, err
			}
			versions[parent] = version
		}
	}
	return versions, nil
}

// aclChange returns any step for the parent, the write and the notice, or nothing if the
// edit changes nothing. stored is the zero node if the resource has none.
func aclChange(r ACLResource, stored node, parentVersion int32, edit ACLEdit) ([]op, error) {
	before, err := decodeACLs(stored)
	if err != nil {
		return nil, err
	}
	after := sortedSet(edit(r, slices.Clone(before)))
	switch {
	case slices.Equal(before, after):
		return nil, nil
	case stored.path == "":
		return []op{createOp(r.path(), encodeACLs(after)), aclNoticeOp(r)}, nil
	// Kafka 0.11 gave a znode children for a name with a slash, and then it cannot be deleted.
	case len(after) > 0 || stored.stat.NumChildren > 0:
		return []op{checkOp(r.parentPath(), parentVersion), setOp(r.path(), encodeACLs(after), stored.stat.Version), aclNoticeOp(r)}, nil
	}
	return []op{setOp(r.parentPath(), nil, parentVersion), deleteOp(r.path(), stored.stat.Version), aclNoticeOp(r)}, nil
}

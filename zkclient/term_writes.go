package zkclient

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/go-zookeeper/zk"
)

func isNotEmpty(err error) bool { return errors.Is(err, zk.ErrNotEmpty) }

// commitByName is commitEach that goes on until each change is applied or is
// itself at fault. It returns the faults.
func (t *Term) commitByName(ctx context.Context, changes map[string][]op) (refused map[string]error, err error) {
	refused = map[string]error{}
	for left := slices.Sorted(maps.Keys(changes)); len(left) > 0; {
		batch := make([][]op, len(left))
		for i, name := range left {
			batch[i] = changes[name]
		}
		outcomes, err := t.commitEach(ctx, batch)
		if err != nil {
			return nil, err
		}
		var again []string
		for i, outcome := range outcomes {
			if outcome.err != nil {
				refused[left[i]] = outcome.err
			} else if !outcome.applied {
				again = append(again, left[i])
			}
		}
		left = again
	}
	return refused, nil
}

// removeChildren tidies up. A znode that cannot be deleted is logged, and is no error.
func (t *Term) removeChildren(ctx context.Context, parent string, names []string) error {
	changes := make(map[string][]op, len(names))
	for _, name := range names {
		changes[name] = []op{deleteOp(parent+"/"+name, anyVersion)}
	}
	refused, err := t.commitByName(ctx, changes)
	for _, err := range refused {
		if !isConflict(err) {
			t.session.log.WithError(err).Warn("Cannot delete a znode that has served its purpose")
			break
		}
	}
	return err
}

// rewrite replaces a znode as it was read, or with nil data removes it. It reports
// false if the znode has changed since. A refusal is logged, and is no error.
func (t *Term) rewrite(ctx context.Context, n node, data []byte) (settled bool, err error) {
	change := setOp(n.path, data, n.stat.Version)
	if data == nil {
		change = deleteOp(n.path, n.stat.Version)
	}
	refused, err := t.commitByName(ctx, map[string][]op{n.path: {change}})
	if err := refused[n.path]; err != nil && !isConflict(err) {
		t.session.log.WithError(err).Warn("Cannot update a request that has been carried out")
	}
	return !isConflict(refused[n.path]), err
}

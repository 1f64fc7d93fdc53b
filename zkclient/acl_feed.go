package zkclient

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// prefixedNoticeJSON is a notice about a prefix. One about a name is plain text, as in TOPIC:orders.
type prefixedNoticeJSON struct {
	Version int    `json:"version"`
	Type    string `json:"resourceType"`
	Name    string `json:"name"`
	Pattern string `json:"patternType"`
}

func aclNoticeOp(r ACLResource) op {
	data := []byte(r.Type.String() + ":" + r.Name)
	if r.Pattern == kmsg.ACLResourcePatternTypePrefixed {
		data = encode(prefixedNoticeJSON{1, r.Type.String(), r.Name, r.Pattern.String()})
	}
	return sequentialOp(aclNoticesPath(r.Pattern)+"/"+aclNoticePrefix, data)
}

func (s *Session) readACLNotice(ctx context.Context, path string) (ACLResource, error) {
	n, err := s.get(ctx, path)
	if err != nil {
		return ACLResource{}, err
	}
	stored := prefixedNoticeJSON{Pattern: kmsg.ACLResourcePatternTypeLiteral.String()}
	if strings.HasPrefix(path, literalACLNoticesPath) {
		stored.Type, stored.Name, _ = strings.Cut(string(n.data), ":")
	} else if err := n.decode(&stored); err != nil {
		return ACLResource{}, err
	}
	r := ACLResource{Name: stored.Name}
	// Both are Unknown after an error, which Check refuses.
	r.Type, _ = kmsg.ParseACLResourceType(stored.Type)
	r.Pattern, _ = kmsg.ParseACLResourcePatternType(stored.Pattern)
	if err := r.Check(); err != nil {
		return ACLResource{}, n.malformed("%w", err)
	}
	return r, nil
}

// aclNotices are the names of one pattern's notices, oldest first.
type aclNotices []string

// aclNoticeNumber returns -1 for a znode that is no notice.
func aclNoticeNumber(name string) int {
	digits, prefixed := strings.CutPrefix(name, aclNoticePrefix)
	if number, err := strconv.Atoi(digits); prefixed && err == nil && number >= 0 {
		return number
	}
	return -1
}

func (n aclNotices) newest() int {
	if len(n) == 0 {
		return -1
	}
	return aclNoticeNumber(n[len(n)-1])
}

// since returns the notices after those seen. ZooKeeper numbers them without gaps,
// so it shows when one has come and gone in between.
func (n aclNotices) since(seen aclNotices) (fresh aclNotices, complete bool) {
	count := n.newest() - seen.newest()
	if count < 0 || count > len(n) {
		return nil, false
	}
	fresh = n[len(n)-count:]
	return fresh, count == 0 || aclNoticeNumber(fresh[0]) == seen.newest()+1
}

// ACLUpdate is what some resources have now.
type ACLUpdate struct {
	Batch[ACLResource, []ACLEntry]
	// Resources lists all that were read. One that is in neither map of the batch has no ACLs.
	Resources []ACLResource
	// Complete says that no other resource has any.
	Complete bool
}

// ACLFeed delivers every ACL and then the changes. It is not safe for concurrent use.
type ACLFeed struct {
	watcher *Watcher
	// seen is by parent, and nil before the first update.
	seen       map[string]aclNotices
	purgeable  map[string]aclNotices
	unreadable []ACLResource
}

// FollowACLs returns a feed, which lasts as long as the session.
func (s *Session) FollowACLs() *ACLFeed { return &ACLFeed{watcher: s.NewWatcher()} }

// Changed receives a value when Poll may have something new.
func (f *ACLFeed) Changed() <-chan struct{} { return f.watcher.Changed() }

// Poll returns every change that was made anywhere before the call. It reads all ACLs the
// first time, and whenever a notice was missed or makes no sense. An error loses no change.
func (f *ACLFeed) Poll(ctx context.Context) (update ACLUpdate, err error) {
	s := f.watcher.session
	if err := s.catchUp(ctx); err != nil {
		return update, err
	}
	listed := map[string]aclNotices{}
	for _, pattern := range ACLPatterns {
		names, err := f.watcher.children(ctx, aclNoticesPath(pattern))
		if err != nil {
			return update, err
		}
		listed[aclNoticesPath(pattern)] = slices.DeleteFunc(names, func(name string) bool { return aclNoticeNumber(name) < 0 })
	}
	if update.Resources, err = f.noticed(ctx, listed); errors.Is(err, errNoticeMissed) {
		update.Complete = true
		update.Resources, err = s.aclResources(ctx)
	}
	if err == nil {
		update.Batch, err = readEach(ctx, update.Resources, s.readACLs)
	}
	if err != nil {
		return ACLUpdate{}, err
	}
	f.seen, f.unreadable = listed, slices.Collect(maps.Keys(update.Unreadable))
	return update, nil
}

var errNoticeMissed = errors.New("an ACL change notice was missed")

// noticed returns the resources that new notices name, and the unreadable ones, whose repair leaves no notice.
func (f *ACLFeed) noticed(ctx context.Context, listed map[string]aclNotices) ([]ACLResource, error) {
	var paths []string
	for parent, notices := range listed {
		fresh, complete := notices.since(f.seen[parent])
		if f.seen == nil || !complete {
			return nil, errNoticeMissed
		}
		for _, name := range fresh {
			paths = append(paths, parent+"/"+name)
		}
	}
	notices, err := readEach(ctx, paths, f.watcher.session.readACLNotice)
	if err != nil {
		return nil, err
	}
	if len(notices.Found) < len(paths) {
		return nil, errNoticeMissed
	}
	resources := slices.AppendSeq(slices.Clone(f.unreadable), maps.Values(notices.Found))
	slices.SortFunc(resources, ACLResource.Compare)
	return slices.Compact(resources), nil
}

// Untidy reports whether there are notices to purge, or unreadable znodes to poll for.
func (f *ACLFeed) Untidy() bool {
	return len(f.unreadable) > 0 || len(f.seen[literalACLNoticesPath]) > 1 || len(f.seen[prefixedACLNoticesPath]) > 1
}

// Purge deletes the notices that had been seen by the time of the call before, which takes
// no trust in ZooKeeper's clock. The newest stays, for others to count from.
func (f *ACLFeed) Purge(ctx context.Context) error {
	var ops []op
	for parent, old := range f.purgeable {
		present := f.seen[parent]
		for _, name := range present {
			if number := aclNoticeNumber(name); number <= old.newest() && number < present.newest() {
				ops = append(ops, deleteOp(parent+"/"+name, anyVersion))
			}
		}
	}
	f.purgeable = f.seen
	const noticesPerWrite = 500
	for batch := range slices.Chunk(ops, noticesPerWrite) {
		// After a conflict, another broker is at it.
		if _, err := f.watcher.session.commit(ctx, batch...); isConflict(err) {
			break
		} else if err != nil {
			return err
		}
	}
	return nil
}

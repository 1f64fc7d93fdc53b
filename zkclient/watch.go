package zkclient

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/go-zookeeper/zk"
)

type watchKey struct {
	path     string
	children bool
}

// serverWatch is a watch that has been asked of ZooKeeper and has not fired.
type serverWatch struct{ set bool }

// watchTable shares one ZooKeeper watch per path among a session's Watchers,
// because a watch cannot be removed and the library keeps every duplicate.
type watchTable struct {
	mu       sync.Mutex
	chroot   string
	onServer map[watchKey]*serverWatch
	watchers map[*Watcher]struct{}
}

func newWatchTable() *watchTable {
	return &watchTable{onServer: map[watchKey]*serverWatch{}, watchers: map[*Watcher]struct{}{}}
}

func (t *watchTable) setChroot(chroot string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.chroot = chroot
}

// dispatch runs on the library's reading goroutine and must not block.
func (t *watchTable) dispatch(event zk.Event) {
	if event.Type == zk.EventSession || event.Type == zk.EventNotWatching {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	path := strings.TrimPrefix(event.Path, t.chroot)
	delete(t.onServer, watchKey{path, event.Type == zk.EventNodeChildrenChanged})
	if event.Type == zk.EventNodeDeleted {
		delete(t.onServer, watchKey{path, true})
	}
	for w := range t.watchers {
		if w.wanted[path] {
			delete(w.wanted, path)
			w.fired[path] = true
			select {
			case w.changed <- struct{}{}:
			default:
			}
		}
	}
}

// subscribe tells w of the next event on key. It returns nil if ZooKeeper is
// already watching; otherwise the caller sets the watch and reports whether it did.
func (t *watchTable) subscribe(w *Watcher, key watchKey) (report func(set bool)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	w.wanted[key.path] = true
	if watch := t.onServer[key]; watch != nil && watch.set {
		return nil
	}
	// The entry goes in first so that an event which overtakes the report removes it.
	watch := new(serverWatch)
	t.onServer[key] = watch
	return func(set bool) {
		t.mu.Lock()
		defer t.mu.Unlock()
		watch.set = set
		if !set && t.onServer[key] == watch {
			delete(t.onServer, key)
		}
	}
}

func (t *watchTable) unsubscribe(w *Watcher, path string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(w.wanted, path)
}

func (t *watchTable) anySet() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, watch := range t.onServer {
		if watch.set {
			return true
		}
	}
	return false
}

// Watcher reads like its Session, and reports once when something that it has
// read changes. Reading it again renews the watch. It costs no goroutine.
type Watcher struct {
	session *Session
	changed chan struct{}

	// Both are sets of paths, guarded by the watchTable.
	wanted map[string]bool
	fired  map[string]bool
}

// Changes says what a Watcher should read again.
type Changes struct {
	Controller    bool
	Brokers       bool
	TopicNames    bool
	ConfigNotices bool
	Topics        []string

	ISRNotices, LogDirNotices                       bool
	DeletionMarks, PreferredElection, Reassignments bool
}

// NewWatcher returns a Watcher, which the caller must close.
func (s *Session) NewWatcher() *Watcher {
	w := &Watcher{session: s, changed: make(chan struct{}, 1), wanted: map[string]bool{}, fired: map[string]bool{}}
	s.watches.mu.Lock()
	defer s.watches.mu.Unlock()
	s.watches.watchers[w] = struct{}{}
	return w
}

// Close stops the reports.
func (w *Watcher) Close() {
	w.session.watches.mu.Lock()
	defer w.session.watches.mu.Unlock()
	delete(w.session.watches.watchers, w)
}

// Changed receives a value when Take may have something new.
func (w *Watcher) Changed() <-chan struct{} { return w.changed }

// Take returns what has changed since the last Take.
func (w *Watcher) Take() Changes {
	w.session.watches.mu.Lock()
	defer w.session.watches.mu.Unlock()
	changes := Changes{
		Controller:    w.fired[controllerPath],
		TopicNames:    w.fired[topicsPath],
		ConfigNotices: w.fired[configChangesPath],

		ISRNotices:        w.fired[isrNoticesPath],
		LogDirNotices:     w.fired[logDirNoticesPath],
		DeletionMarks:     w.fired[deletionMarksPath],
		PreferredElection: w.fired[preferredElectionPath],
		Reassignments:     w.fired[reassignmentsPath],
	}
	for path := range w.fired {
		changes.Brokers = changes.Brokers || strings.HasPrefix(path, brokerIDsPath)
		if topic, ok := strings.CutPrefix(path, topicsPath+"/"); ok {
			changes.Topics = append(changes.Topics, topic)
		}
	}
	slices.Sort(changes.Topics)
	w.fired = map[string]bool{}
	return changes
}

// wait blocks until something that w has read changes.
func (w *Watcher) wait(ctx context.Context) error {
	select {
	case <-w.changed:
	case <-ctx.Done():
	case <-w.session.Done():
	}
	return w.session.interrupted(ctx)
}

// getIfPresent leaves no watch on an absent znode, where it might stay for ever.
func (w *Watcher) getIfPresent(ctx context.Context, path string) (node, error) {
	s := w.session
	report := s.watches.subscribe(w, watchKey{path: path})
	if report == nil {
		return s.get(ctx, path)
	}
	n, err := call(ctx, s, func() (node, error) {
		data, stat, _, err := s.conn.GetW(s.chroot + path)
		if err != nil {
			return node{}, err
		}
		return node{path, data, *stat}, nil
	})
	report(err == nil)
	if errors.Is(err, zk.ErrNoNode) {
		s.watches.unsubscribe(w, path)
	}
	return n, s.readError(path, err)
}

// get watches an absent znode too, for its creation.
func (w *Watcher) get(ctx context.Context, path string) (node, error) {
	s := w.session
	for {
		if n, err := w.getIfPresent(ctx, path); !isAbsent(err) {
			return n, err
		}
		report := s.watches.subscribe(w, watchKey{path: path})
		if report == nil {
			return s.get(ctx, path)
		}
		appeared, err := call(ctx, s, func() (bool, error) {
			exists, _, _, err := s.conn.ExistsW(s.chroot + path)
			return exists, err
		})
		report(err == nil)
		if err != nil {
			return node{}, s.readError(path, err)
		}
		if !appeared {
			return node{}, s.readError(path, zk.ErrNoNode)
		}
	}
}

func (w *Watcher) children(ctx context.Context, path string) ([]string, error) {
	s := w.session
	for {
		report := s.watches.subscribe(w, watchKey{path: path, children: true})
		if report == nil {
			return s.children(ctx, path)
		}
		names, err := call(ctx, s, func() ([]string, error) {
			names, _, _, err := s.conn.ChildrenW(s.chroot + path)
			return names, err
		})
		report(err == nil)
		if !errors.Is(err, zk.ErrNoNode) {
			slices.Sort(names)
			return names, s.readError(path, err)
		}
		// An absent znode has no children to watch, so watch for its creation.
		if _, err := w.get(ctx, path); isAbsent(err) {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
	}
}

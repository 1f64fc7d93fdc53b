package storage

import (
	"container/list"
	"errors"
	"fmt"
	"io/fs"
	"sync"

	"gregor/storage/vfs"
)

// fileCache keeps at most limit files open, beyond those in use at this instant.
type fileCache struct {
	fs    vfs.FS
	limit int

	mu   sync.Mutex
	open list.List // of *file, next to be considered for closing first
}

// file is opened when it is used and closed when the cache needs the room or
// finds it idle. It is synced before it is closed, because the kernel may
// forget a failed writeback once nobody holds the file.
type file struct {
	cache *fileCache
	// onSyncFailure hears of failures that no caller of sync would.
	onSyncFailure func(error)

	syncMu sync.Mutex // so that a sync in progress is never mistaken for a finished one

	mu      sync.Mutex
	path    string
	handle  vfs.File
	place   *list.Element
	users   int
	recent  bool
	dirty   bool
	dropped bool
	failed  error
}

// errSyncFailed is permanent: the kernel has dropped the pages, so a retry that succeeds would be a lie.
var errSyncFailed = errors.New("written data did not reach the disk")

func (f *file) errDropped() error { return &fs.PathError{Op: "use", Path: f.path, Err: fs.ErrClosed} }

func (f *file) acquire() (vfs.File, error) {
	f.mu.Lock()
	f.recent = true
	if f.dropped {
		defer f.mu.Unlock()
		return nil, f.errDropped()
	}
	if handle := f.handle; handle != nil {
		f.users++
		f.mu.Unlock()
		return handle, nil
	}
	handle, err := f.cache.fs.Open(f.path)
	if err != nil {
		f.mu.Unlock()
		return nil, err
	}
	f.handle, f.users = handle, 1
	f.cache.mu.Lock()
	f.place = f.cache.open.PushBack(f)
	f.cache.mu.Unlock()
	f.mu.Unlock()
	f.cache.makeRoom()
	return handle, nil
}

func (f *file) release(wrote bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.users--
	f.dirty = f.dirty || wrote
	if f.dropped {
		f.closeUnused()
	}
}

// closeUnused needs f.mu.
func (f *file) closeUnused() {
	if f.handle == nil || f.users > 0 {
		return
	}
	_ = f.handle.Close() // it is synced or unwanted, so closing has nothing left to report
	f.cache.mu.Lock()
	f.cache.open.Remove(f.place)
	f.cache.mu.Unlock()
	f.handle, f.place = nil, nil
}

// ReadAt implements protocol.File.
func (f *file) ReadAt(b []byte, position int64) (int, error) {
	handle, err := f.acquire()
	if err != nil {
		return 0, err
	}
	defer f.release(false)
	return handle.ReadAt(b, position)
}

// Control implements protocol.File.
func (f *file) Control(use func(fd uintptr)) error {
	handle, err := f.acquire()
	if err != nil {
		return err
	}
	defer f.release(false)
	return handle.Control(use)
}

func (f *file) writeAt(position int64, parts ...[]byte) error {
	handle, err := f.acquire()
	if err != nil {
		return err
	}
	defer f.release(true)
	return handle.WriteAt(position, parts...)
}

func (f *file) truncate(size int64) error {
	handle, err := f.acquire()
	if err != nil {
		return err
	}
	defer f.release(true)
	return handle.Truncate(size)
}

// create makes the file, empty. Syncing its directory is what makes that durable.
func (f *file) create() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.dropped {
		return f.errDropped() // its name may be another's by now
	}
	return vfs.WriteFile(f.cache.fs, f.path, nil)
}

// stat follows the file through renames.
func (f *file) stat() (vfs.Info, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.dropped {
		return vfs.Info{}, f.errDropped()
	}
	return f.cache.fs.Stat(f.path)
}

// markDirty is for a file that an earlier process may have left unsynced.
func (f *file) markDirty() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.dirty = true
}

// sync makes durable every write that finished before the call.
func (f *file) sync() error {
	f.mu.Lock()
	if f.dropped || (f.failed == nil && !f.dirty && f.handle == nil) {
		f.mu.Unlock()
		return nil
	}
	f.mu.Unlock()
	// Acquired first: making room may sync other files, which must not happen under syncMu.
	handle, err := f.acquire()
	if errors.Is(err, fs.ErrClosed) {
		return nil
	} else if err != nil {
		return err
	}
	defer f.release(false)
	return f.syncOpen(handle)
}

func (f *file) syncOpen(handle vfs.File) error {
	f.syncMu.Lock()
	defer f.syncMu.Unlock()
	f.mu.Lock()
	dirty, failed := f.dirty, f.failed
	f.dirty = false
	f.mu.Unlock()
	if failed != nil || !dirty {
		return failed
	}
	if err := handle.Sync(); err != nil {
		// The cause is left unwrapped so that no caller takes it for a passing shortage.
		failed = fmt.Errorf("%w: %s", errSyncFailed, err.Error())
		f.mu.Lock()
		f.failed = failed
		f.mu.Unlock()
		f.onSyncFailure(failed)
	}
	return failed
}

// rename moves the file. Ranges that were handed out stay readable.
func (f *file) rename(to string) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := f.cache.fs.Rename(f.path, to); err != nil {
		return err
	}
	f.path = to
	return nil
}

// drop closes the file for good, without syncing it, and returns its path.
func (f *file) drop() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.dropped = true
	f.closeUnused()
	return f.path
}

// evict closes the file unless it is in use or was used since the last call.
// A dirty file is synced first, or spared if that is not allowed.
func (f *file) evict(maySync bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	recent := f.recent
	f.recent = false
	if recent || f.handle == nil || f.users > 0 || (f.dirty && !maySync) {
		return
	}
	if handle := f.handle; f.dirty {
		f.users++
		f.mu.Unlock()
		_ = f.syncOpen(handle) // a failure is kept in f.failed
		f.mu.Lock()
		f.users--
	}
	if !f.dirty || f.dropped {
		f.closeUnused()
	}
}

// next returns the file that has gone longest without being considered, if more than keep are open.
func (c *fileCache) next(keep int) *file {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.open.Len() <= keep {
		return nil
	}
	oldest := c.open.Front()
	c.open.MoveToBack(oldest)
	return oldest.Value.(*file)
}

// makeRoom closes files until the limit is met, trying for clean ones first since they cost no sync.
func (c *fileCache) makeRoom() {
	const cleanTries = 32
	for try := range cleanTries + 2*c.limit {
		f := c.next(c.limit)
		if f == nil {
			return
		}
		f.evict(try >= cleanTries)
	}
}

// closeIdle closes the files that have not been used since it was last called.
func (c *fileCache) closeIdle() {
	c.mu.Lock()
	n := c.open.Len()
	c.mu.Unlock()
	for range n {
		if f := c.next(0); f != nil {
			f.evict(true)
		}
	}
}

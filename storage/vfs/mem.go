package vfs

import (
	"errors"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

// Op names a call that a fault can fail.
type Op string

// The calls of FS and File.
const (
	OpOpen     Op = "open"
	OpCreate   Op = "create"
	OpStat     Op = "stat"
	OpRead     Op = "read"
	OpWrite    Op = "write"
	OpTruncate Op = "truncate"
	OpSync     Op = "sync"
	OpRename   Op = "rename"
	OpRemove   Op = "remove"
)

// Fault decides whether a call fails. It runs before the call, and may block it.
type Fault func(op Op, path string) error

// Mem is a file system in memory that remembers what has been synced. A failed
// write leaves half of its bytes behind, as a full disk does.
type Mem struct {
	mu        sync.Mutex
	root      *node
	fault     Fault
	openFiles int
	capacity  int64
}

type node struct {
	entries, syncedEntries map[string]*node // nil for a file
	data, syncedData       []byte
	modTime                time.Time
	locked                 bool
}

func newDir() *node { return &node{entries: map[string]*node{}, syncedEntries: map[string]*node{}} }

// NewMem returns an empty file system.
func NewMem() *Mem { return &Mem{root: newDir()} }

// SetFault installs fault, or removes it if nil.
func (m *Mem) SetFault(fault Fault) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.fault = fault
}

// SetCapacity sets the size that Space reports. It fails no write; a fault does that.
func (m *Mem) SetCapacity(bytes int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.capacity = bytes
}

// Space implements FS. Without a capacity, it reports a disk of no known size.
func (m *Mem) Space(path string) (free, total int64, err error) {
	err = m.at(OpStat, path, func(*node) error {
		if total = m.capacity; total > 0 {
			free = max(0, total-m.root.size())
		}
		return nil
	})
	return free, total, err
}

func (n *node) size() int64 {
	size := int64(len(n.data))
	for _, child := range n.entries {
		size += child.size()
	}
	return size
}

// OpenFiles returns how many files are open.
func (m *Mem) OpenFiles() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.openFiles
}

// AfterKill returns the file system as the next process would find it if this one died now.
func (m *Mem) AfterKill() *Mem {
	m.mu.Lock()
	defer m.mu.Unlock()
	return &Mem{root: m.root.afterKill(map[*node]*node{})}
}

func (n *node) afterKill(copies map[*node]*node) *node {
	if copies[n] != nil {
		return copies[n]
	}
	c := &node{data: slices.Clone(n.data), syncedData: n.syncedData, modTime: n.modTime}
	copies[n] = c
	if n.entries != nil {
		c.entries, c.syncedEntries = map[string]*node{}, map[string]*node{}
		for name, child := range n.entries {
			c.entries[name] = child.afterKill(copies)
		}
		for name, child := range n.syncedEntries {
			c.syncedEntries[name] = child.afterKill(copies)
		}
	}
	return c
}

// AfterPowerCut returns the file system as it would be found if the power went
// now. Whatever was synced is there. Of the rest, luck keeps some directory
// changes, and a part of each file that may have a hole; nil luck keeps nothing.
func (m *Mem) AfterPowerCut(luck *rand.Rand) *Mem {
	m.mu.Lock()
	defer m.mu.Unlock()
	return &Mem{root: m.root.afterPowerCut(luck)}
}

func (n *node) afterPowerCut(luck *rand.Rand) *node {
	lucky := func() bool { return luck != nil && luck.IntN(2) == 0 }
	if n.entries == nil {
		data := slices.Clone(n.syncedData)
		if lucky() {
			kept := 0
			for kept < min(len(n.data), len(data)) && n.data[kept] == data[kept] {
				kept++
			}
			data = slices.Clone(n.data[:kept+luck.IntN(len(n.data)-kept+1)])
			if unsynced := data[kept:]; len(unsynced) > 0 && lucky() {
				hole := unsynced[luck.IntN(len(unsynced)):]
				clear(hole[:min(len(hole), 512)])
			}
		}
		return &node{data: data, syncedData: slices.Clone(data), modTime: n.modTime}
	}
	dir := newDir()
	left := n.entriesAfterPowerCut(lucky)
	for _, name := range slices.Sorted(maps.Keys(left)) {
		if child := left[name]; child != nil {
			dir.entries[name] = child.afterPowerCut(luck)
		}
	}
	dir.syncedEntries = maps.Clone(dir.entries)
	return dir
}

// entriesAfterPowerCut keeps each unsynced change by luck, except that a rename never loses both names.
func (n *node) entriesAfterPowerCut(lucky func() bool) map[string]*node {
	left, renamed := maps.Clone(n.syncedEntries), map[*node]string{}
	var changed []string
	for name, child := range n.entries {
		if child != left[name] {
			changed, renamed[child] = append(changed, name), name
		}
	}
	for name := range left {
		if n.entries[name] == nil {
			changed = append(changed, name)
		}
	}
	slices.Sort(changed)
	for _, name := range changed {
		for keep := lucky(); keep && left[name] != n.entries[name]; {
			displaced := left[name]
			left[name] = n.entries[name]
			name, keep = renamed[displaced]
		}
	}
	return left
}

// do runs call under the lock unless the fault fails it.
func (m *Mem) do(op Op, path string, call func() error) (err error) {
	m.mu.Lock()
	fault := m.fault
	m.mu.Unlock()
	if fault != nil {
		err = fault(op, path)
	}
	if err == nil {
		m.mu.Lock()
		defer m.mu.Unlock()
		err = call()
	}
	if err == nil || errors.Is(err, io.EOF) {
		return err
	}
	return &fs.PathError{Op: string(op), Path: path, Err: err}
}

// at runs call on the node at path.
func (m *Mem) at(op Op, path string, call func(*node) error) error {
	return m.do(op, path, func() error {
		n := m.find(path)
		if n == nil {
			return syscall.ENOENT
		}
		return call(n)
	})
}

// in runs call on the directory that holds path.
func (m *Mem) in(op Op, path string, call func(entries map[string]*node, name string) error) error {
	return m.do(op, path, func() error {
		dir := m.find(filepath.Dir(path))
		if dir == nil || dir.entries == nil {
			return syscall.ENOENT
		}
		return call(dir.entries, filepath.Base(path))
	})
}

func (m *Mem) find(path string) *node {
	n := m.root
	for name := range strings.SplitSeq(path, "/") {
		if name != "" && n != nil {
			n = n.entries[name]
		}
	}
	return n
}

func (n *node) info(name string) Info {
	return Info{Name: name, IsDir: n.entries != nil, Size: int64(len(n.data)), ModTime: n.modTime}
}

// Open implements FS.
func (m *Mem) Open(path string) (f File, err error) {
	err = m.at(OpOpen, path, func(n *node) error {
		f = m.open(n, path)
		return nil
	})
	return f, err
}

// Create implements FS.
func (m *Mem) Create(path string) (f File, err error) {
	err = m.in(OpCreate, path, func(entries map[string]*node, name string) error {
		entries[name] = &node{modTime: time.Now()}
		f = m.open(entries[name], path)
		return nil
	})
	return f, err
}

// Stat implements FS.
func (m *Mem) Stat(path string) (info Info, err error) {
	err = m.at(OpStat, path, func(n *node) error {
		info = n.info(filepath.Base(path))
		return nil
	})
	return info, err
}

// ReadDir implements FS.
func (m *Mem) ReadDir(path string) (infos []Info, err error) {
	err = m.at(OpStat, path, func(n *node) error {
		for _, name := range slices.Sorted(maps.Keys(n.entries)) {
			infos = append(infos, n.entries[name].info(name))
		}
		return nil
	})
	return infos, err
}

// Mkdir implements FS.
func (m *Mem) Mkdir(path string) error {
	return m.in(OpCreate, path, func(entries map[string]*node, name string) error {
		if entries[name] != nil {
			return syscall.EEXIST
		}
		entries[name] = newDir()
		return nil
	})
}

// Rename implements FS, within one directory.
func (m *Mem) Rename(from, to string) error {
	return m.in(OpRename, from, func(entries map[string]*node, name string) error {
		if filepath.Dir(from) != filepath.Dir(to) {
			return syscall.EXDEV
		}
		if entries[name] == nil {
			return syscall.ENOENT
		}
		entries[filepath.Base(to)] = entries[name]
		delete(entries, name)
		return nil
	})
}

// Remove implements FS.
func (m *Mem) Remove(path string) error {
	return m.in(OpRemove, path, func(entries map[string]*node, name string) error {
		if entries[name] == nil {
			return syscall.ENOENT
		}
		if len(entries[name].entries) > 0 {
			return syscall.ENOTEMPTY
		}
		delete(entries, name)
		return nil
	})
}

// SetModTime implements FS.
func (m *Mem) SetModTime(path string, t time.Time) error {
	return m.at(OpWrite, path, func(n *node) error {
		n.modTime = t
		return nil
	})
}

// SyncDir implements FS.
func (m *Mem) SyncDir(path string) error {
	return m.at(OpSync, path, func(n *node) error {
		n.syncedEntries = maps.Clone(n.entries)
		return nil
	})
}

// Lock implements FS.
func (m *Mem) Lock(path string) (lock io.Closer, err error) {
	err = m.in(OpOpen, path, func(entries map[string]*node, name string) error {
		if entries[name] == nil {
			entries[name] = &node{}
		}
		if entries[name].locked {
			return ErrLocked
		}
		entries[name].locked = true
		lock = memLock{m, entries[name]}
		return nil
	})
	return lock, err
}

type memLock struct {
	fs   *Mem
	node *node
}

func (l memLock) Close() error {
	l.fs.mu.Lock()
	defer l.fs.mu.Unlock()
	l.node.locked = false
	return nil
}

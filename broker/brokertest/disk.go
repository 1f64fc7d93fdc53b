package brokertest

import (
	"sync/atomic"
	"time"

	"gregor/storage/vfs"
)

// disk lets a dead process change nothing. It may still close its files and locks, as the system would.
type disk struct {
	vfs.FS
	dead *atomic.Bool
}

func (p *process) disk() vfs.FS {
	if p.fs == nil {
		return disk{vfs.OS{}, &p.dead}
	}
	return disk{p.fs, &p.dead}
}

func (d disk) change(call func() error) error {
	if d.dead.Load() {
		return errCrashed
	}
	return call()
}

func (d disk) open(path string, open func(string) (vfs.File, error)) (vfs.File, error) {
	if d.dead.Load() {
		return nil, errCrashed
	}
	f, err := open(path)
	if err != nil {
		return nil, err
	}
	return file{f, d}, nil
}

func (d disk) Open(path string) (vfs.File, error)   { return d.open(path, d.FS.Open) }
func (d disk) Create(path string) (vfs.File, error) { return d.open(path, d.FS.Create) }

func (d disk) Mkdir(path string) error   { return d.change(func() error { return d.FS.Mkdir(path) }) }
func (d disk) Remove(path string) error  { return d.change(func() error { return d.FS.Remove(path) }) }
func (d disk) SyncDir(path string) error { return d.change(func() error { return d.FS.SyncDir(path) }) }

func (d disk) SetModTime(path string, t time.Time) error {
	return d.change(func() error { return d.FS.SetModTime(path, t) })
}

func (d disk) Rename(from, to string) error {
	return d.change(func() error { return d.FS.Rename(from, to) })
}

type file struct {
	vfs.File
	disk disk
}

func (f file) Sync() error { return f.disk.change(f.File.Sync) }

func (f file) Truncate(size int64) error {
	return f.disk.change(func() error { return f.File.Truncate(size) })
}

func (f file) WriteAt(position int64, parts ...[]byte) error {
	return f.disk.change(func() error { return f.File.WriteAt(position, parts...) })
}

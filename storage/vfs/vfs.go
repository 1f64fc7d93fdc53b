// Package vfs is the small file system that storage runs on: the real one, or
// one in memory that can fail any call and lose power.
package vfs

import (
	"errors"
	"io"
	"path/filepath"
	"time"
)

// ErrLocked reports a lock that someone else holds.
var ErrLocked = errors.New("locked by another process")

// FS is a file system. A change to a directory is durable only after SyncDir.
type FS interface {
	// Open opens an existing file for reading and writing.
	Open(path string) (File, error)
	// Create makes an empty file, replacing any that is there.
	Create(path string) (File, error)
	// Stat and ReadDir follow symbolic links. ReadDir sorts by name.
	Stat(path string) (Info, error)
	ReadDir(path string) ([]Info, error)
	Mkdir(path string) error
	Rename(from, to string) error
	Remove(path string) error
	SetModTime(path string, t time.Time) error
	SyncDir(path string) error
	// Space returns how many bytes are free on the disk that holds path, and its size.
	Space(path string) (free, total int64, err error)
	// Lock creates path if needed and locks it, or returns ErrLocked.
	Lock(path string) (io.Closer, error)
}

// File is an open file. What is written is durable only after Sync.
type File interface {
	io.ReaderAt
	io.Closer
	// WriteAt writes all of parts, one after another, from position.
	WriteAt(position int64, parts ...[]byte) error
	Truncate(size int64) error
	Sync() error
	// Control calls f with the file's descriptor, or returns errors.ErrUnsupported if it has none.
	Control(f func(fd uintptr)) error
}

// Info describes a file or directory.
type Info struct {
	Name    string
	IsDir   bool
	Size    int64
	ModTime time.Time
}

// TempSuffix marks a file that Replace has not finished.
const TempSuffix = ".tmp"

// ReadFile returns the contents of a small file.
func ReadFile(fs FS, path string) ([]byte, error) {
	info, err := fs.Stat(path)
	if err != nil {
		return nil, err
	}
	f, err := fs.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.NewSectionReader(f, 0, info.Size))
}

// WriteFile creates a file with these contents, and does not sync it.
func WriteFile(fs FS, path string, data []byte) error {
	f, err := fs.Create(path)
	if err != nil {
		return err
	}
	if len(data) > 0 {
		err = f.WriteAt(0, data)
	}
	return errors.Join(err, f.Close())
}

// Replace durably sets a file's contents. A crash leaves the old ones or the new.
func Replace(fs FS, path string, contents io.Reader) error {
	temp := path + TempSuffix
	f, err := fs.Create(temp)
	if err != nil {
		return err
	}
	if _, err = io.Copy(&appender{file: f}, contents); err == nil {
		err = f.Sync()
	}
	if err = errors.Join(err, f.Close()); err == nil {
		err = fs.Rename(temp, path)
	}
	if err != nil {
		_ = fs.Remove(temp) // give the space back; a leftover is harmless
		return err
	}
	return fs.SyncDir(filepath.Dir(path))
}

type appender struct {
	file File
	size int64
}

func (a *appender) Write(b []byte) (int, error) {
	if err := a.file.WriteAt(a.size, b); err != nil {
		return 0, err
	}
	a.size += int64(len(b))
	return len(b), nil
}

// MkdirAll durably creates a directory and any parents that it lacks.
func MkdirAll(fs FS, path string) error {
	parent := filepath.Dir(path)
	if _, err := fs.Stat(path); err == nil || parent == path {
		return err
	}
	if err := MkdirAll(fs, parent); err != nil {
		return err
	}
	if err := fs.Mkdir(path); err != nil {
		// Another broker on this machine may have made a shared parent meanwhile.
		if _, statErr := fs.Stat(path); statErr != nil {
			return err
		}
	}
	return fs.SyncDir(parent)
}

// RemoveAll removes a directory and everything in it.
func RemoveAll(fs FS, path string) error {
	infos, err := fs.ReadDir(path)
	if err != nil {
		return err
	}
	for _, info := range infos {
		// Tried as a file first, so that a link to a directory is not followed.
		child := filepath.Join(path, info.Name)
		if err = fs.Remove(child); err != nil && info.IsDir {
			err = RemoveAll(fs, child)
		}
		if err != nil {
			return err
		}
	}
	return fs.Remove(path)
}

package vfs

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// OS is the real file system.
type OS struct{}

const maxWriteParts = 1024 // IOV_MAX

type osFile struct {
	*os.File
	raw syscall.RawConn
}

func openFile(path string, flags int) (File, error) {
	// Not os.OpenFile, which spends four more system calls trying to add each file to the poller.
	var fd int
	err := retryInterrupted(func() (err error) {
		fd, err = unix.Open(path, flags|unix.O_RDWR|unix.O_CLOEXEC, 0o666)
		return err
	})
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	f := os.NewFile(uintptr(fd), path)
	raw, err := f.SyscallConn()
	return osFile{f, raw}, err
}

func retryInterrupted(call func() error) error {
	for {
		if err := call(); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

// Open implements FS.
func (OS) Open(path string) (File, error) { return openFile(path, 0) }

// Create implements FS.
func (OS) Create(path string) (File, error) { return openFile(path, unix.O_CREAT|unix.O_TRUNC) }

// Stat implements FS.
func (OS) Stat(path string) (Info, error) {
	info, err := os.Stat(path)
	if err != nil {
		return Info{}, err
	}
	return Info{Name: info.Name(), IsDir: info.IsDir(), Size: info.Size(), ModTime: info.ModTime()}, nil
}

// ReadDir implements FS.
func (o OS) ReadDir(path string) ([]Info, error) {
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	infos := make([]Info, len(entries))
	for i, entry := range entries {
		if infos[i], err = o.Stat(filepath.Join(path, entry.Name())); err != nil {
			return nil, err
		}
	}
	return infos, nil
}

// Mkdir implements FS.
func (OS) Mkdir(path string) error { return os.Mkdir(path, 0o777) }

// Rename implements FS.
func (OS) Rename(from, to string) error { return os.Rename(from, to) }

// Remove implements FS.
func (OS) Remove(path string) error { return os.Remove(path) }

// SetModTime implements FS.
func (OS) SetModTime(path string, t time.Time) error { return os.Chtimes(path, time.Time{}, t) }

// SyncDir implements FS.
func (OS) SyncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// Space implements FS.
func (OS) Space(path string) (free, total int64, err error) {
	var stat unix.Statfs_t
	if err := retryInterrupted(func() error { return unix.Statfs(path, &stat) }); err != nil {
		return 0, 0, &fs.PathError{Op: "statfs", Path: path, Err: err}
	}
	block := uint64(stat.Bsize)
	return int64(stat.Bavail * block), int64(stat.Blocks * block), nil
}

// Lock implements FS. The lock also keeps out Apache Kafka, and other brokers in this process.
func (OS) Lock(path string) (io.Closer, error) {
	f, err := openFile(path, unix.O_CREAT)
	if err != nil {
		return nil, err
	}
	if err := f.(osFile).call("lock", lock); err != nil {
		_ = f.Close()
		if errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EACCES) {
			return nil, ErrLocked
		}
		return nil, err
	}
	return f, nil
}

func (f osFile) Control(use func(fd uintptr)) error { return f.raw.Control(use) }

func (f osFile) call(op string, call func(fd int) error) (err error) {
	if closed := f.raw.Control(func(fd uintptr) { err = retryInterrupted(func() error { return call(int(fd)) }) }); closed != nil {
		err = closed
	}
	if err != nil {
		return &fs.PathError{Op: op, Path: f.Name(), Err: err}
	}
	return nil
}

func (f osFile) WriteAt(position int64, parts ...[]byte) error {
	for len(parts) > 1 {
		var n int
		err := f.call("write", func(fd int) (err error) {
			n, err = unix.Pwritev(fd, parts[:min(len(parts), maxWriteParts)], position)
			return err
		})
		if err != nil {
			return err
		}
		position += int64(n)
		for len(parts) > 0 && n >= len(parts[0]) {
			n, parts = n-len(parts[0]), parts[1:]
		}
		if n > 0 { // a short write ended inside this part
			if _, err := f.File.WriteAt(parts[0][n:], position); err != nil {
				return err
			}
			position, parts = position+int64(len(parts[0])-n), parts[1:]
		}
	}
	if len(parts) == 0 {
		return nil
	}
	_, err := f.File.WriteAt(parts[0], position)
	return err
}

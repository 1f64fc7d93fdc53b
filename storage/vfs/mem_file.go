package vfs

import (
	"errors"
	"io"
	"io/fs"
	"slices"
	"time"
)

type memFile struct {
	fs     *Mem
	node   *node
	path   string
	closed bool
}

func (m *Mem) open(n *node, path string) File {
	m.openFiles++
	return &memFile{fs: m, node: n, path: path}
}

func (f *memFile) do(op Op, call func(*node) error) error {
	return f.fs.do(op, f.path, func() error {
		if f.closed {
			return fs.ErrClosed
		}
		return call(f.node)
	})
}

func (f *memFile) ReadAt(b []byte, position int64) (read int, err error) {
	err = f.do(OpRead, func(n *node) error {
		if read = copy(b, n.data[min(position, int64(len(n.data))):]); read < len(b) {
			return io.EOF
		}
		return nil
	})
	return read, err
}

func (f *memFile) WriteAt(position int64, parts ...[]byte) error {
	b := slices.Concat(parts...)
	err := f.do(OpWrite, func(n *node) error {
		n.write(position, b)
		return nil
	})
	if err != nil && !errors.Is(err, fs.ErrClosed) {
		f.fs.mu.Lock()
		defer f.fs.mu.Unlock()
		f.node.write(position, b[:len(b)/2])
	}
	return err
}

func (n *node) write(position int64, b []byte) {
	n.resize(max(len(n.data), int(position)+len(b)))
	copy(n.data[position:], b)
}

func (n *node) resize(size int) {
	n.data = append(n.data, make([]byte, max(0, size-len(n.data)))...)[:size]
	n.modTime = time.Now()
}

func (f *memFile) Truncate(size int64) error {
	return f.do(OpTruncate, func(n *node) error {
		n.resize(int(size))
		return nil
	})
}

func (f *memFile) Sync() error {
	return f.do(OpSync, func(n *node) error {
		n.syncedData = slices.Clone(n.data)
		return nil
	})
}

func (f *memFile) Control(func(uintptr)) error { return errors.ErrUnsupported }

func (f *memFile) Close() error {
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	if f.closed {
		return fs.ErrClosed
	}
	f.closed = true
	f.fs.openFiles--
	return nil
}

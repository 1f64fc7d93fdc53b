package main

import (
	"context"
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// maxRunBytes bounds a run's data however much memory there is.
const maxRunBytes = 4 << 30

// A machine is what the figures were taken on.
type machine struct {
	processor   string
	kernel      string
	memoryBytes int64
}

// dirtyBytes is how much a run may store. By default Linux begins writeback when
// a tenth of the available memory is dirty, and from there on the disk decides the result.
func (m machine) dirtyBytes() int64 { return min(m.memoryBytes/16, maxRunBytes) }

// preparePages leaves nothing to write back, and more than so many bytes of free pages that were just in use.
// On a virtual machine the first touch of a page can cost several times the write itself.
func preparePages(ctx context.Context, dir string, runBytes int64) (err error) {
	unix.Sync()
	file, err := os.CreateTemp(dir, "pages")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close(), os.Remove(file.Name())) }()
	block := make([]byte, 1<<20)
	for left := runBytes + runBytes/4; left > 0 && ctx.Err() == nil; left -= int64(len(block)) {
		if _, err := file.Write(block); err != nil {
			return err
		}
	}
	return ctx.Err()
}

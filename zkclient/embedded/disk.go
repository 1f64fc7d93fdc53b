package embedded

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// makeDir is os.MkdirAll whose new directories survive a power cut.
func makeDir(dir string) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parent := filepath.Dir(dir)
	if parent != dir {
		if err := makeDir(parent); err != nil {
			return err
		}
	}
	if err := os.Mkdir(dir, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return syncDir(parent)
}

func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// extend grows file from size to newSize with blocks that are really allocated.
func extend(file *os.File, size, newSize int64) error {
	if err := fallocate(file, size, newSize-size); !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	zeros := make([]byte, 256<<10)
	for ; size < newSize; size += int64(len(zeros)) {
		if _, err := file.WriteAt(zeros, size); err != nil {
			return err
		}
	}
	return nil
}

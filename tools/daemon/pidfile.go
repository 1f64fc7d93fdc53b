// Package daemon starts servers in the background and finds them again.
//
// Every server holds a POSIX lock on a pid file of its own for as long as it
// lives. The kernel says who holds a lock and drops it at any exit, so a stale
// file or a reused pid can never lead to a signal.
package daemon

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

const pidSuffix = ".pid"

// sharedDir holds the pid files of an installation that cannot be written. It
// is not TMPDIR, since start and stop must agree in any environment.
const sharedDir = "/tmp"

// Registry is the running servers of one kind in one installation.
type Registry struct {
	Home string
	Kind string // a word that is safe in a file's name
}

func (r Registry) ownDir() string { return filepath.Join(r.Home, "run") }

// sharedPrefix is followed by a user's id.
func (r Registry) sharedPrefix() string {
	sum := sha256.Sum256([]byte(r.Home))
	return fmt.Sprintf("gregor-%x-", sum[:8])
}

// PidFile is this process's entry in a Registry.
type PidFile struct{ path string }

// Register records that this process serves the given settings file.
func (r Registry) Register(settings string) (*PidFile, error) {
	pidFile, err := r.registerIn(r.ownDir(), settings)
	if err == nil {
		return pidFile, nil
	}
	dir := filepath.Join(sharedDir, fmt.Sprint(r.sharedPrefix(), os.Getuid()))
	pidFile, sharedErr := r.registerIn(dir, settings)
	if sharedErr != nil {
		return nil, fmt.Errorf("cannot write a pid file (%w, and %w); make %q writable", err, sharedErr, r.ownDir())
	}
	return pidFile, nil
}

// registerIn names the file only once it is locked, or it would look stale.
func (r Registry) registerIn(dir, settings string) (*PidFile, error) {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	if dir != r.ownDir() && !ownedDir(dir) {
		return nil, fmt.Errorf("%q belongs to another user", dir)
	}
	draft, err := os.CreateTemp(dir, fmt.Sprintf("%s-%d-*", r.Kind, os.Getpid()))
	if err != nil {
		return nil, err
	}
	_, err = fmt.Fprintf(draft, "%d\n%s\n", os.Getpid(), settings)
	err = errors.Join(err, draft.Chmod(0o644), draft.Close())
	if err == nil {
		err = lockUntilExit(draft.Name())
	}
	if err == nil {
		err = os.Rename(draft.Name(), draft.Name()+pidSuffix)
	}
	if err != nil {
		os.Remove(draft.Name())
		return nil, err
	}
	return &PidFile{draft.Name() + pidSuffix}, nil
}

// lockUntilExit never closes its descriptor: the lock's release announces the exit.
func lockUntilExit(path string) error {
	fd, err := unix.Open(path, unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err == nil {
		err = unix.FcntlFlock(uintptr(fd), unix.F_SETLK, &unix.Flock_t{Type: unix.F_WRLCK})
	}
	if err != nil {
		return &os.PathError{Op: "lock", Path: path, Err: err}
	}
	return nil
}

func ownedDir(dir string) bool {
	info, err := os.Lstat(dir)
	return err == nil && info.IsDir() && int(info.Sys().(*syscall.Stat_t).Uid) == os.Getuid()
}

// Remove deletes the file. The lock stays until the process exits.
func (f *PidFile) Remove() { os.Remove(f.path) }

// paths lists the pid files, whichever user wrote them.
func (r Registry) paths() []string {
	var paths []string
	for _, dir := range append(entries(sharedDir, r.sharedPrefix(), ""), r.ownDir()) {
		paths = append(paths, entries(dir, r.Kind+"-", pidSuffix)...)
	}
	return paths
}

// entries stands in for Glob, which would read the installation's path as a pattern.
func entries(dir, prefix, suffix string) []string {
	all, _ := os.ReadDir(dir) // a directory that is not there holds no server
	var paths []string
	for _, entry := range all {
		if strings.HasPrefix(entry.Name(), prefix) && strings.HasSuffix(entry.Name(), suffix) {
			paths = append(paths, filepath.Join(dir, entry.Name()))
		}
	}
	return paths
}

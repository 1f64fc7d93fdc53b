package vfs

import "golang.org/x/sys/unix"

// Sync leaves out the file's times, which nothing that is acknowledged depends on.
func (f osFile) Sync() error { return f.call("sync", unix.Fdatasync) }

// lock conflicts with the JVM's fcntl locks and, unlike those, with other locks of this process.
func lock(fd int) error {
	return unix.FcntlFlock(uintptr(fd), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK})
}

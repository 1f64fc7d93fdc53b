//go:build !linux

package vfs

import "golang.org/x/sys/unix"

// lock relies on BSD kernels making flock conflict with the JVM's fcntl locks.
func lock(fd int) error { return unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB) }

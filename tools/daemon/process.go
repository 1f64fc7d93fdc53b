package daemon

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	maxPidFileBytes = 16 << 10
	pollEvery       = 2 * time.Millisecond

	// reapGrace is how long the parent of a process that has exited gets to collect it.
	reapGrace = 250 * time.Millisecond
	// killedGrace bounds the wait for a killed process, which may be stuck on its disk.
	killedGrace = 30 * time.Second
)

// Process is a server that was running when it was found.
type Process struct {
	Pid      int
	Settings string // the file that it was started with
	pidFile  *os.File
}

// Running returns the live servers, which the caller closes, and deletes the
// pid files of dead ones. It waits for one that has just been killed to let go
// of its ports and locks.
//
// A process must not call it after Register: closing its own file would unlock it.
func (r Registry) Running(ctx context.Context) []*Process {
	var running []*Process
	for _, path := range r.paths() {
		p, ok := readPidFile(path)
		if !ok {
			continue
		}
		await(ctx, killedGrace, func() bool { return !dying(p.Pid) })
		if _, locked := p.holder(); locked {
			running = append(running, p)
			continue
		}
		os.Remove(path)
		p.Close()
	}
	return running
}

func readPidFile(path string) (*Process, bool) {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, false
	}
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
		content, err := io.ReadAll(io.LimitReader(file, maxPidFileBytes))
		pidText, settings, _ := strings.Cut(string(content), "\n")
		if pid, pidErr := strconv.Atoi(pidText); err == nil && pidErr == nil && pid > 0 {
			return &Process{Pid: pid, Settings: strings.TrimSuffix(settings, "\n"), pidFile: file}, true
		}
	}
	file.Close()
	return nil, false
}

// holder returns who has the lock. The pid is not positive if that process is
// in another container or on another machine, or if the kernel will not say.
func (p *Process) holder() (pid int, locked bool) {
	lock := unix.Flock_t{Type: unix.F_RDLCK}
	if err := unix.FcntlFlock(p.pidFile.Fd(), unix.F_GETLK, &lock); err != nil {
		return 0, true
	}
	return int(lock.Pid), lock.Type != unix.F_UNLCK
}

// Terminate sends SIGTERM, unless the server has exited.
func (p *Process) Terminate() error {
	// On Linux the handle is bound to the process, so the check below cannot go stale.
	handle, err := os.FindProcess(p.Pid)
	if err != nil {
		return err
	}
	defer func() { _ = handle.Release() }()
	holder, locked := p.holder()
	if !locked {
		return nil
	}
	if holder != p.Pid {
		return fmt.Errorf("the server of %q runs in another container or on another machine; stop it there", p.pidFile.Name())
	}
	if err := handle.Signal(syscall.SIGTERM); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return fmt.Errorf("cannot signal process %d: %w; run this as the user who started it", p.Pid, err)
	}
	return nil
}

// Wait reports whether the server exited before the timeout and the end of ctx.
func (p *Process) Wait(ctx context.Context, timeout time.Duration) bool {
	exited := await(ctx, timeout, func() bool {
		_, locked := p.holder()
		return !locked
	})
	if exited {
		await(ctx, reapGrace, func() bool { return errors.Is(unix.Kill(p.Pid, 0), unix.ESRCH) })
	}
	return exited
}

// Close lets go of the pid file.
func (p *Process) Close() { p.pidFile.Close() }

var (
	pendingSignals = regexp.MustCompile(`(?m)^ShdPnd:\s*([0-9a-f]+)$`)
	onlyZombieLeft = regexp.MustCompile(`(?ms)^State:\s*Z.*^Threads:\s*1$`)
)

// dying reports whether a process has been sent SIGKILL but may still hold its
// files, as kill returns before that. Only Linux can tell.
func dying(pid int) bool {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	pending := pendingSignals.FindSubmatch(status)
	if pending == nil || onlyZombieLeft.Match(status) {
		return false
	}
	mask, _ := strconv.ParseUint(string(pending[1]), 16, 64)
	return mask&(1<<(syscall.SIGKILL-1)) != 0
}

// await polls, since there is no portable way to wait for another's child.
func await(ctx context.Context, timeout time.Duration, done func() bool) bool {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for !done() {
		select {
		case <-time.After(pollEvery):
		case <-ctx.Done():
			return false
		}
	}
	return true
}

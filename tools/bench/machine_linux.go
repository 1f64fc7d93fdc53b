package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

func inspectMachine() (machine, error) {
	var system unix.Sysinfo_t
	var names unix.Utsname
	processors, err := os.ReadFile("/proc/cpuinfo")
	if err := errors.Join(err, unix.Sysinfo(&system), unix.Uname(&names)); err != nil {
		return machine{}, err
	}
	m := machine{
		processor:   unix.ByteSliceToString(names.Machine[:]),
		kernel:      "Linux " + unix.ByteSliceToString(names.Release[:]),
		memoryBytes: int64(system.Totalram) * int64(system.Unit),
	}
	if model := regexp.MustCompile(`model name\s*: (.+)`).FindSubmatch(processors); model != nil {
		m.processor = string(model[1])
	}
	return m, nil
}

// processCPU returns the time that a process has run, on threads past and present.
// It reads the clock of clock_getcpuclockid(3), which counts nanoseconds where /proc/PID/stat counts ticks.
func processCPU(pid int) (time.Duration, error) {
	const schedulerClock = 2
	var spent unix.Timespec
	if err := unix.ClockGettime(int32(^pid<<3|schedulerClock), &spent); err != nil {
		return 0, fmt.Errorf("reading the CPU time of process %d: %w", pid, err)
	}
	return time.Duration(spent.Nano()), nil
}

// threadCPU returns the time that has been run by the threads whose names have one of the prefixes.
func threadCPU(pid int, prefixes ...string) (time.Duration, error) {
	threads, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*", pid))
	if err != nil {
		return 0, err
	}
	var total time.Duration
	for _, thread := range threads {
		name, err := os.ReadFile(filepath.Join(thread, "comm"))
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ESRCH) {
			continue
		} else if err != nil {
			return 0, err
		}
		if !slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(string(name), prefix) }) {
			continue
		}
		stat, err := os.ReadFile(filepath.Join(thread, "schedstat"))
		if err != nil {
			return 0, err
		}
		var spent time.Duration
		if _, err := fmt.Sscan(string(stat), &spent); err != nil {
			return 0, fmt.Errorf("%s/schedstat: %w", thread, err)
		}
		total += spent
	}
	if total == 0 {
		return 0, fmt.Errorf("process %d has no thread named %q that has run", pid, prefixes)
	}
	return total, nil
}

// childAttributes keeps the terminal's Ctrl-C from a child, so that this program
// ends it in good order, and has the kernel end it should this program be killed.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}

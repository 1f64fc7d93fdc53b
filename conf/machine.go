package conf

import (
	"io/fs"
	"math"
	"os"
	"path"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// machine is what the system allows the process. The limits that are left unset follow from it.
type machine struct {
	memoryBytes int64 // 0 for no limit
	openFiles   int
}

var thisMachine = sync.OnceValue(func() machine {
	files := unix.Rlimit{Cur: 1024}
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &files) // it fails only for a bad argument
	memory := cgroupMemory(os.DirFS("/"))
	// GOMEMLIMIT, or what a program that embeds the broker has set. This comes before the server command sets its own.
	if soft := debug.SetMemoryLimit(-1); soft < math.MaxInt64 && (memory == 0 || soft < memory) {
		memory = soft
	}
	return machine{memoryBytes: memory, openFiles: int(min(files.Cur, math.MaxInt32))}
})

// cgroupMemory returns the tightest memory limit on the process's cgroup and those above it, or 0.
// In a container the path may name groups that are out of sight; its own is then the root.
func cgroupMemory(root fs.FS) int64 {
	const unlimited = 1 << 60 // version 1 spells it as a number near the largest
	tightest := int64(unlimited)
	memberships, _ := fs.ReadFile(root, "proc/self/cgroup") // other systems have none
	for line := range strings.Lines(string(memberships)) {
		_, rest, _ := strings.Cut(strings.TrimSpace(line), ":")
		controllers, group, _ := strings.Cut(rest, ":")
		mount, file := "sys/fs/cgroup", "memory.max"
		if slices.Contains(SplitList(controllers), "memory") {
			mount, file = "sys/fs/cgroup/memory", "memory.limit_in_bytes"
		} else if controllers != "" {
			continue
		}
		for group = path.Clean("/" + group); ; group = path.Dir(group) {
			text, _ := fs.ReadFile(root, path.Join(mount, group, file))
			if limit, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64); err == nil && limit > 0 {
				tightest = min(tightest, limit)
			}
			if group == "/" {
				break
			}
		}
	}
	if tightest == unlimited {
		return 0
	}
	return tightest
}

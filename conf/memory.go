package conf

import (
	"io/fs"
	"math"
	"os"
	"path"
	"runtime/debug"
	"strconv"
	"strings"
)

// MemoryLimit returns the least of GOMEMLIMIT and the limits of the process's control groups, or 0 if there is none.
func MemoryLimit() int64 {
	// Version 1 of control groups says "none" with a number just below the largest.
	if limit := min(debug.SetMemoryLimit(-1), controlGroupMemory(os.DirFS("/"))); limit < math.MaxInt64/2 {
		return limit
	}
	return 0
}

// controlGroupMemory also looks above the process's own group, whose path means nothing inside some containers.
func controlGroupMemory(root fs.FS) int64 {
	least := int64(math.MaxInt64)
	groups, _ := fs.ReadFile(root, "proc/self/cgroup") // only Linux has it
	for line := range strings.Lines(string(groups)) {
		_, line, _ = strings.Cut(strings.TrimSpace(line), ":")
		controller, group, _ := strings.Cut(line, ":")
		file := map[string]string{"": "memory.max", "memory": "memory.limit_in_bytes"}[controller]
		for group, below := path.Join("/", group), ""; file != "" && group != below; group, below = path.Dir(group), group {
			text, _ := fs.ReadFile(root, path.Join("sys/fs/cgroup", controller, group, file))
			if limit, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64); err == nil {
				least = min(least, limit)
			}
		}
	}
	return least
}

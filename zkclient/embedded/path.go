package embedded

import "strings"

const (
	rootPath = "/"
	// reservedPath is in every ZooKeeper tree and cannot be deleted.
	reservedPath = "/zookeeper"
)

// splitPath returns a path's parent and last name. The path must hold a slash.
func splitPath(path string) (parent, name string) {
	slash := strings.LastIndexByte(path, '/')
	if slash == 0 {
		return rootPath, path[1:]
	}
	return path[:slash], path[slash+1:]
}

// splittable is the only test that Apache ZooKeeper makes of a path before it
// looks for the parent; other flaws show as NoNode if there is none.
func splittable(path string) bool {
	return strings.Contains(path, "/") && !strings.Contains(path, "\x00")
}

func validPath(path string) bool {
	if path == rootPath {
		return true
	}
	names, absolute := strings.CutPrefix(path, "/")
	if !absolute || len(path) > maxPathBytes || strings.ContainsFunc(path, forbiddenInPath) {
		return false
	}
	for name := range strings.SplitSeq(names, "/") {
		if name == "" || name == "." || name == ".." {
			return false
		}
	}
	return true
}

// forbiddenInPath covers control characters, private use, and all that Java
// holds as surrogates. Invalid UTF-8 arrives here as U+FFFD.
func forbiddenInPath(r rune) bool {
	return r <= 0x1f || (r >= 0x7f && r <= 0x9f) || (r >= 0xd800 && r <= 0xf8ff) || r >= 0xfff0
}

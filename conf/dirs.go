package conf

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

var (
	directories = checkedBy("directories, with commas between", parseDirs)
	directory   = checkedBy("a directory", func(text string) ([]string, error) {
		if strings.Contains(text, ",") {
			return nil, errors.New("expected one directory")
		}
		return parseDirs(text)
	})
)

// pathMistakes are legal in a file name, so Kafka would create the directory
// and put the data where nobody looks for it.
var pathMistakes = []struct {
	pattern *regexp.Regexp
	remedy  string
}{
	{regexp.MustCompile(`[、，；;]|\s/`), "separate directories with plain commas"},
	{regexp.MustCompile(`^["'“‘]|["'”’]$`), "write the path without quotes"},
	{regexp.MustCompile(`^[~$]|\$\{`), "~ and variables are not expanded; write the path in full"},
	{regexp.MustCompile(`^[A-Za-z]:`), "this is a Windows path; name a directory on this machine"},
	{regexp.MustCompile(`^[=:]`), "there is one separator too many after the key"},
	{regexp.MustCompile(`[\p{Cc}\p{Cf}\x{FFFD}]`), `the path holds an invisible or unreadable character; save the file as UTF-8 and write a backslash as \\`},
}

func parseDirs(text string) ([]string, error) {
	dirs := SplitList(text)
	if len(dirs) == 0 {
		return nil, errors.New("expected a directory")
	}
	for _, dir := range dirs {
		for _, mistake := range pathMistakes {
			if mistake.pattern.MatchString(dir) {
				return nil, errors.New(mistake.remedy)
			}
		}
	}
	return dirs, nil
}

// resolveDirs makes a checked list of directories absolute.
func resolveDirs(a assignment, home string) ([]string, error) {
	home, err := filepath.Abs(home)
	if err != nil {
		return nil, a.errorf("%v", err)
	}
	absolute := func(dir string) string {
		if filepath.IsAbs(dir) {
			return filepath.Clean(dir)
		}
		return filepath.Join(home, dir)
	}

	var dirs []string
	for _, dir := range SplitList(a.value) {
		dir = absolute(dir)
		for _, other := range dirs {
			switch {
			case dir == other:
				return nil, a.errorf("%q is listed twice", dir)
			case isInside(dir, other) || isInside(other, dir):
				return nil, a.errorf("of %q and %q, one is inside the other", other, dir)
			}
		}
		dirs = append(dirs, dir)
	}

	// Kafka takes a trailing comment as part of the path, so data may be there.
	if a.value != a.text {
		last := dirs[len(dirs)-1]
		unstripped := absolute(SplitList(a.text)[len(dirs)-1])
		if _, err := os.Stat(unstripped); err == nil && unstripped != last {
			return nil, a.errorf("this could mean %q or %q, which exists; rename that directory or remove the comment", last, unstripped)
		}
	}
	return dirs, nil
}

func isInside(dir, parent string) bool {
	return strings.HasPrefix(dir, strings.TrimSuffix(parent, "/")+"/")
}

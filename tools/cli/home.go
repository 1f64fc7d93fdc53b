package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// Home returns the installation, with symbolic links resolved: GREGOR_HOME,
// which bin/gregor sets, or else the directory above the binary's.
func Home() (string, error) {
	home, err := unresolvedHome()
	if err == nil {
		home, err = filepath.EvalSymlinks(home)
	}
	if err != nil {
		return "", fmt.Errorf("cannot find the installation: %w; run the scripts in its bin directory", err)
	}
	return home, nil
}

func unresolvedHome() (string, error) {
	if home := os.Getenv("GREGOR_HOME"); home != "" {
		return filepath.Abs(home)
	}
	binary, err := os.Executable()
	if err != nil {
		return "", err
	}
	binary, err = filepath.EvalSymlinks(binary)
	return filepath.Dir(filepath.Dir(binary)), err
}

// FileCandidates returns the absolute paths that a file's name may stand for:
// a relative one starts from the working directory, or else the installation.
func FileCandidates(name string) []string {
	if filepath.IsAbs(name) {
		return []string{name}
	}
	var paths []string
	// Join would clean "link/..", which the system resolves through the link.
	for _, base := range []func() (string, error){os.Getwd, Home} {
		if dir, err := base(); err == nil {
			paths = append(paths, dir+string(filepath.Separator)+name)
		}
	}
	return paths
}

// FindFile returns the first of a name's [FileCandidates] that exists.
func FindFile(name string) (string, error) {
	paths := FileCandidates(name)
	for _, path := range paths {
		if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
			return path, nil
		}
	}
	if filepath.IsAbs(name) {
		return "", fmt.Errorf("there is no file %q; check the path", name)
	}
	return "", fmt.Errorf("there is no file %q in the working directory or the installation; check the path", name)
}

package daemon

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
)

const (
	// childVariable tells a process that Detach started it, and that reportFd leads back there.
	childVariable = "GREGOR_DAEMON_CHILD"
	reportFd      = 3

	startedReport = "\x00started"
)

// Detach runs this binary with args in a session of its own, writing to the end
// of logPath, and returns what it tells its [Parent]. If ctx ends first, the
// child is stopped.
func Detach(ctx context.Context, home, logPath string, args []string) error {
	binary, err := os.Executable()
	if err != nil {
		return fmt.Errorf("cannot find this program's file: %w; start without -daemon", err)
	}
	log, err := openLog(logPath)
	if err != nil {
		return fmt.Errorf("cannot write the log: %w; set LOG_DIR to a writable directory", err)
	}
	defer log.Close()
	reports, childEnd, err := os.Pipe()
	if err != nil {
		return err
	}
	defer reports.Close()

	child := exec.Command(binary, args...)
	child.Dir = "/" // so that it keeps no file system from being unmounted
	child.Env = append(os.Environ(), childVariable+"=1", "GREGOR_HOME="+home)
	child.Stdout, child.Stderr = log, log
	child.ExtraFiles = []*os.File{childEnd}
	child.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	withholdInheritedFiles()
	err = child.Start()
	childEnd.Close()
	if err != nil {
		return fmt.Errorf("cannot start %q: %w", binary, err)
	}

	spare := context.AfterFunc(ctx, func() { _ = child.Process.Signal(syscall.SIGTERM) })
	defer spare()
	report, _ := io.ReadAll(reports) // a failed read is no report
	if string(report) == startedReport && spare() {
		go func() { _ = child.Wait() }() // leaves no zombie, should this process outlive it
		return nil
	}
	_ = child.Wait() // its state is read below
	switch {
	case ctx.Err() != nil:
		return errors.New("interrupted, so the server was stopped; start it again")
	case len(report) > 0:
		return errors.New(string(report))
	}
	return fmt.Errorf("the server stopped before it had started (%v); see %q", child.ProcessState, logPath)
}

func openLog(path string) (*os.File, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, err
	}
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
}

// withholdInheritedFiles keeps from the child the pipes and locks that our
// caller left open, and may be waiting on.
func withholdInheritedFiles() {
	for _, path := range entries("/dev/fd", "", "") {
		if fd, err := strconv.Atoi(filepath.Base(path)); err == nil && fd > syscall.Stderr {
			syscall.CloseOnExec(fd)
		}
	}
}

// Parent is the command that waits in [Detach] for this process to start.
type Parent struct{ reports *os.File }

// FindParent returns nil unless Detach started this process.
func FindParent() *Parent {
	if os.Getenv(childVariable) == "" {
		return nil
	}
	return &Parent{os.NewFile(reportFd, "reports")}
}

// Release tells the parent how the start went. Only the first call counts, and
// a parent that has gone is no reason to stop.
func (p *Parent) Release(startErr error) {
	report := startedReport
	if startErr != nil {
		report = startErr.Error()
	}
	_, _ = p.reports.WriteString(report)
	p.reports.Close()
}

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/magiconair/properties"
)

// tailBytes is how much of a failed program's output is shown.
const tailBytes = 4 << 10

// A process is a server or a tool that this program started.
type process struct {
	name   string
	cmd    *exec.Cmd
	output string
	exited chan struct{}
	killed bool
}

// launch starts a program in dir, where its output goes too.
func launch(name, dir string, commandLine ...string) (*process, error) {
	return start(name, dir, exec.Command(commandLine[0], commandLine[1:]...))
}

// start is launch for a command that may have its own input and standard output.
func start(name, dir string, cmd *exec.Cmd) (*process, error) {
	output, err := os.CreateTemp(dir, "*.out")
	if err != nil {
		return nil, err
	}
	defer output.Close()
	cmd.Dir, cmd.Stderr, cmd.SysProcAttr = dir, output, childAttributes()
	if cmd.Stdout == nil {
		cmd.Stdout = output
	}
	// These variables would override the settings under test.
	cmd.Env = slices.DeleteFunc(cmd.Environ(), func(v string) bool { return strings.HasPrefix(v, "KAFKA_") })
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &process{name: name, cmd: cmd, output: output.Name(), exited: make(chan struct{})}
	go func() {
		_ = cmd.Wait()
		close(p.exited)
	}()
	return p, nil
}

func (p *process) pid() int { return p.cmd.Process.Pid }

// await calls try until it succeeds, and gives up at once if the process ends.
func (p *process) await(ctx context.Context, try func(context.Context) error) error {
	return p.poll(ctx, pollInterval, try)
}

func (p *process) poll(ctx context.Context, interval time.Duration, try func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		select {
		case <-p.exited:
			cancel(fmt.Errorf("%s is not running", p.name))
		case <-ctx.Done():
		}
	}()
	return poll(ctx, interval, try)
}

// kill ends the process, if there is one, and waits for it. If it had ended by itself, the error holds its last words.
func (p *process) kill() error {
	if p == nil || p.killed {
		return nil
	}
	p.killed = true
	gone := errors.Is(p.cmd.Process.Kill(), os.ErrProcessDone)
	<-p.exited
	if !gone && !p.cmd.ProcessState.Exited() {
		return nil
	}
	return p.lastWords()
}

func (p *process) lastWords() error {
	output, err := os.ReadFile(p.output)
	return errors.Join(fmt.Errorf("%s ended with %v\n%s", p.name, p.cmd.ProcessState, tail(output)), err)
}

// terminate asks the process to stop, and waits until it has.
func (p *process) terminate(ctx context.Context) error {
	if err := p.cmd.Process.Signal(syscall.SIGTERM); err != nil {
		return err
	}
	return p.wait(ctx)
}

// wait returns once the process has ended, in whatever way.
func (p *process) wait(ctx context.Context) error {
	select {
	case <-p.exited:
		p.killed = true
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(patience):
		return fmt.Errorf("%s has not ended within %v", p.name, patience)
	}
}

func tail(output []byte) []byte {
	return bytes.TrimSpace(output[max(0, len(output)-tailBytes):])
}

// freeAddrs returns n different loopback addresses on which nothing listens.
func freeAddrs(n int) ([]netip.AddrPort, error) {
	addrs := make([]netip.AddrPort, n)
	for i := range addrs {
		listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
		if err != nil {
			return nil, err
		}
		defer listener.Close()
		addrs[i] = listener.Addr().(*net.TCPAddr).AddrPort()
	}
	return addrs, nil
}

func writeProperties(path string, settings map[string]string) error {
	var text bytes.Buffer
	if _, err := properties.LoadMap(settings).Write(&text, properties.UTF8); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, text.Bytes(), 0o644)
}

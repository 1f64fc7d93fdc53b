package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"
)

// AwaitOutputClosed returns true once standard output is a pipe without a
// reader, which a command with nothing to write would not otherwise learn.
// It returns false if it is no pipe, or soon after ctx ends.
func AwaitOutputClosed(ctx context.Context, cmd *cobra.Command) bool {
	out, _ := cmd.OutOrStdout().(output)
	file, ok := out.to.(*os.File)
	if !ok {
		return false
	}
	if info, err := file.Stat(); err != nil || info.Mode()&os.ModeNamedPipe == 0 {
		return false
	}
	// macOS reports nothing unless some event is asked for; this one never comes.
	pipe := []unix.PollFd{{Fd: int32(file.Fd()), Events: unix.POLLPRI}}
	for ctx.Err() == nil {
		const timeoutMs = 1000
		if ready, err := unix.Poll(pipe, timeoutMs); ready > 0 || err != nil && !errors.Is(err, unix.EINTR) {
			return pipe[0].Revents&(unix.POLLERR|unix.POLLHUP) != 0
		}
	}
	return false
}

// Interactive reports whether a person is typing the command's input.
func Interactive(cmd *cobra.Command) bool { return isTerminal(cmd.InOrStdin()) }

// OutputIsTerminal reports whether a person is reading the command's output, which a progress bar would garble.
func OutputIsTerminal(cmd *cobra.Command) bool {
	out, _ := cmd.OutOrStdout().(output)
	return isTerminal(out.to)
}

// isTerminal takes a reader or a writer.
func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	if !ok {
		return false
	}
	_, err := unix.IoctlGetWinsize(int(file.Fd()), unix.TIOCGWINSZ)
	return err == nil
}

// output tells a closed standard output from a broken connection, which is EPIPE too.
type output struct{ to io.Writer }

func (o output) Write(p []byte) (int, error) {
	n, err := o.to.Write(p)
	switch {
	case errors.Is(err, syscall.EPIPE):
		return n, ErrOutputClosed
	case err != nil:
		return n, fmt.Errorf("cannot write the output: %w; send it somewhere else", err)
	}
	return n, nil
}

// lockedWriter lets any goroutine report.
type lockedWriter struct {
	mu sync.Mutex
	to io.Writer
}

func (w *lockedWriter) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.to.Write(p)
}

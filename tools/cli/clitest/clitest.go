// Package clitest runs commands inside a test and checks how they ended.
package clitest

import (
	"context"
	"io"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/spf13/cobra"

	"gregor/tools/cli"
)

// Patience bounds every wait. Only a test that fails comes near it.
const Patience = time.Minute

// Result is how a command ended.
type Result struct {
	Code     int
	Out, Err string
}

// OK fails the test unless the command succeeded, and returns its output.
func (r Result) OK(t testing.TB) string {
	t.Helper()
	if r.Code != 0 {
		t.Fatalf("exit code %d, standard error %q", r.Code, r.Err)
	}
	return r.Out
}

// Fails fails the test unless the command failed with one line on standard
// error, warnings aside, that holds all of the words.
func (r Result) Fails(t testing.TB, words ...string) {
	t.Helper()
	var failures []string
	for line := range strings.Lines(r.Err) {
		if !strings.Contains(line, ": warning: ") {
			failures = append(failures, line)
		}
	}
	if r.Code == 0 || len(failures) != 1 {
		t.Fatalf("exit code %d, standard error %q; want a failure in one line", r.Code, r.Err)
	}
	for _, word := range words {
		if !strings.Contains(failures[0], word) {
			t.Errorf("the failure %q does not mention %q", failures[0], word)
		}
	}
}

// Run runs a command to its end on the given input.
func Run(t testing.TB, cmd *cobra.Command, input string, args ...string) Result {
	t.Helper()
	return Start(t, cmd, strings.NewReader(input), args...).Wait(t)
}

// Running is a command that has been started.
type Running struct {
	Out, Err Buffer
	// Interrupt does what a signal would.
	Interrupt context.CancelFunc

	code int
	done chan struct{}
}

// Start starts a command, which is interrupted when the test ends.
func Start(t testing.TB, cmd *cobra.Command, input io.Reader, args ...string) *Running {
	ctx, interrupt := context.WithCancel(t.Context())
	r := &Running{Interrupt: interrupt, done: make(chan struct{})}
	go func() {
		defer close(r.done)
		r.code = cli.Run(ctx, append([]string{cmd.Name()}, args...), cli.Streams{In: input, Out: &r.Out, Err: &r.Err}, cmd)
	}()
	t.Cleanup(func() { r.Wait(t) })
	return r
}

// Wait waits for the command's end.
func (r *Running) Wait(t testing.TB) Result {
	t.Helper()
	select {
	case <-r.done:
	case <-time.After(Patience):
		t.Fatalf("the command has not ended; standard error %q", r.Err.String())
	}
	return Result{r.code, r.Out.String(), r.Err.String()}
}

// Buffer collects output that is read while it is being written.
type Buffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *Buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *Buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

// Await waits until the buffer holds text.
func (b *Buffer) Await(t testing.TB, text string) {
	t.Helper()
	Eventually(t, "output that holds "+text, func() bool { return strings.Contains(b.String(), text) })
}

// Eventually waits until a condition holds.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting: %s", what)
		}
	}
}

// Listen returns a loopback listener that never answers, until the test ends.
func Listen(t testing.TB) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	return listener
}

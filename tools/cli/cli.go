// Package cli holds what every command shares: Kafka's flag conventions,
// key=value properties, signals, and the reporting of failures.
//
// A command returns an error that names cause and remedy. [Run] prints it as
// one line on standard error and turns it into the exit code.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"unicode"

	"github.com/spf13/cobra"
)

var (
	// ErrReported fails a command that has already said why, through [Report].
	ErrReported = errors.New("the failure has been reported")

	// ErrOutputClosed means that the reader of standard output has left, as head
	// does. A command that returns it has succeeded.
	ErrOutputClosed = errors.New("standard output is closed")
)

// Streams are a command's standard input, output and error.
type Streams struct {
	In       io.Reader
	Out, Err io.Writer
}

// Main runs the command that the process's arguments name, and returns the exit
// code. SIGINT, SIGTERM and, except under nohup, SIGHUP end the command's context.
func Main(commands ...*cobra.Command) int {
	signals := []os.Signal{syscall.SIGINT, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) {
		signals = append(signals, syscall.SIGHUP)
	}
	// The handlers stay to the end, so that a second signal cannot cut a clean stop short.
	ctx, _ := signal.NotifyContext(context.Background(), signals...)
	signal.Ignore(syscall.SIGPIPE)
	return Run(ctx, os.Args[1:], Streams{os.Stdin, os.Stdout, os.Stderr}, commands...)
}

// Run runs the command that args name, and returns the exit code.
func Run(ctx context.Context, args []string, streams Streams, commands ...*cobra.Command) int {
	root := &cobra.Command{
		Use:                "gregor",
		Short:              "A Kafka broker and its tools",
		SilenceErrors:      true,
		SilenceUsage:       true,
		DisableSuggestions: true,
	}
	root.AddCommand(commands...)
	root.SetIn(streams.In)
	root.SetOut(output{streams.Out})
	root.SetErr(&lockedWriter{to: streams.Err})

	cmd, err := execute(ctx, root, args)
	switch {
	case err == nil, errors.Is(err, ErrOutputClosed):
		return 0
	case errors.Is(err, ErrReported):
	case errors.Is(err, context.Canceled) && ctx.Err() != nil:
		Report(cmd, errors.New("interrupted before it finished; check the outcome before running it again"))
	default:
		Report(cmd, err)
	}
	return 1
}

func execute(ctx context.Context, root *cobra.Command, args []string) (*cobra.Command, error) {
	if len(args) == 0 {
		return root, errors.New("no command given; see --help")
	}
	// A script puts its command's name before the request of a shell's completion.
	if len(args) > 1 && (args[1] == cobra.ShellCompRequestCmd || args[1] == cobra.ShellCompNoDescRequestCmd) {
		args = append([]string{args[1], args[0]}, args[2:]...)
	}
	for _, cmd := range root.Commands() {
		if cmd.Name() == args[0] && !cmd.DisableFlagParsing {
			rest, err := standardize(cmd, args[1:])
			if err != nil {
				return cmd, err
			}
			args = append([]string{cmd.Name()}, rest...)
			break
		}
	}
	root.SetArgs(args)
	cmd, err := root.ExecuteContextC(ctx)
	if err != nil && cmd == root {
		err = fmt.Errorf("%w; see --help", err)
	}
	return cmd, err
}

// Delegate has another command, which args name, run in place of cmd.
func Delegate(cmd *cobra.Command, args []string) error {
	other, err := execute(cmd.Context(), cmd.Root(), args)
	if err == nil || errors.Is(err, ErrOutputClosed) || errors.Is(err, ErrReported) || errors.Is(err, context.Canceled) {
		return err
	}
	Report(other, err)
	return ErrReported
}

// Report prints a failure as one line on standard error.
func Report(cmd *cobra.Command, err error) {
	fmt.Fprintf(cmd.ErrOrStderr(), "%s: %s\n", cmd.CommandPath(), oneLine(err.Error()))
}

// Warn prints, as one line on standard error, a remark that does not fail the command.
func Warn(cmd *cobra.Command, format string, args ...any) {
	Report(cmd, fmt.Errorf("warning: "+format, args...))
}

// oneLine keeps text from files and brokers from breaking the line or driving the terminal.
func oneLine(text string) string {
	var line strings.Builder
	for _, r := range strings.ReplaceAll(strings.TrimSpace(text), "\n", "; ") {
		if unicode.IsControl(r) {
			line.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		} else {
			line.WriteRune(r)
		}
	}
	return line.String()
}

package server

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"gregor/tools/cli"
	"gregor/tools/daemon"
)

const defaultStopTimeout = 5 * time.Minute

func stopCommand(k kind) *cobra.Command {
	timeoutMs := int32(defaultStopTimeout.Milliseconds())
	cmd := &cobra.Command{
		Use:   k.prefix + "-stop [FILE]",
		Short: fmt.Sprintf("Stop every %s of this installation, or those started with FILE", k.title),
		Args:  cli.MaxArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return stop(cmd, k, args, time.Duration(timeoutMs)*time.Millisecond)
		},
	}
	cli.IntFlag(cmd, &timeoutMs, "timeout-ms", 0, "how long to wait for the exit (default 300000)")
	return cmd
}

func stop(cmd *cobra.Command, k kind, args []string, timeout time.Duration) error {
	home, err := cli.Home()
	if err != nil {
		return err
	}
	servers := daemon.Registry{Home: home, Kind: k.name}.Running(cmd.Context())
	for _, server := range servers {
		defer server.Close()
	}
	if len(servers) == 0 {
		return fmt.Errorf("no %s to stop: none is running from %q; one from another installation needs that installation's script", k.title, home)
	}
	if len(args) > 0 {
		if servers, err = startedWith(k, servers, args[0]); err != nil {
			return err
		}
	}
	return terminate(cmd.Context(), k, servers, timeout)
}

// terminate tells the servers to stop, all at once, and waits for their exit.
func terminate(ctx context.Context, k kind, servers []*daemon.Process, timeout time.Duration) error {
	var failures []error
	var stopping []*daemon.Process
	for _, server := range servers {
		if err := server.Terminate(); err != nil {
			failures = append(failures, err)
		} else {
			stopping = append(stopping, server)
		}
	}
	deadline := time.Now().Add(timeout)
	for _, server := range stopping {
		if !server.Wait(ctx, time.Until(deadline)) {
			failures = append(failures, fmt.Errorf("the %s with pid %d has been told to stop but is still running; see its log, and wait or kill -9 it", k.title, server.Pid))
		}
	}
	return errors.Join(failures...)
}

// startedWith picks the servers of the file that start would take the name for.
func startedWith(k kind, servers []*daemon.Process, name string) ([]*daemon.Process, error) {
	paths := cli.FileCandidates(name) // the file may have been removed since
	if path, err := cli.FindFile(name); err == nil {
		paths = []string{path}
	}
	for _, path := range paths {
		if matching := serving(servers, path); len(matching) > 0 {
			return matching, nil
		}
	}
	var running []string
	for _, server := range servers {
		running = append(running, server.Settings)
	}
	return nil, fmt.Errorf("no %s to stop: none was started with %q; give one of %q, or no file to stop them all", k.title, name, running)
}

func serving(servers []*daemon.Process, path string) []*daemon.Process {
	path = resolve(path)
	return slices.DeleteFunc(slices.Clone(servers), func(server *daemon.Process) bool { return server.Settings != path })
}

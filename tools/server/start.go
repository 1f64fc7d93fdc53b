package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/sirupsen/logrus"
	"github.com/spf13/cobra"

	"gregor/conf"
	"gregor/tools/cli"
	"gregor/tools/daemon"
)

type starter struct {
	kind
	cmd       *cobra.Command
	detach    bool
	overrides []string
}

func newStarter(k kind) *starter {
	s := &starter{kind: k}
	s.cmd = &cobra.Command{
		Use:   k.prefix + "-start [-daemon] FILE",
		Short: "Start a " + k.title,
		Args:  cli.MaxArgs(1),
		RunE:  func(_ *cobra.Command, args []string) error { return s.run(args) },
	}
	flags := s.cmd.Flags()
	flags.BoolVar(&s.detach, "daemon", false, "run in the background, with a log in LOG_DIR or logs/, and return once started")
	flags.BoolVar(&s.detach, "daemons", false, "")
	flags.Lookup("daemons").Hidden = true
	return s
}

func (s *starter) run(args []string) error {
	if len(args) == 0 {
		return fmt.Errorf("no settings file is named; give one, such as %s", s.example)
	}
	home, err := cli.Home()
	if err != nil {
		return err
	}
	file, err := cli.FindFile(args[0])
	if err != nil {
		return err
	}
	if s.detach {
		logDir := cmp.Or(os.Getenv("LOG_DIR"), filepath.Join(home, "logs"))
		return s.startDaemon(s.cmd.Context(), home, logDir, file, s.overrides)
	}

	sources := conf.Sources{File: file, Overrides: s.overrides, Home: home}
	log := newLogger(s.cmd.OutOrStdout())
	parent := daemon.FindParent()
	if parent == nil {
		return s.serve(sources, log, nil)
	}
	signal.Ignore(syscall.SIGHUP)
	if err := s.serve(sources, log, parent); err != nil {
		log.Error(err) // standard error is the log too, but this has the time
		parent.Release(err)
		return cli.ErrReported
	}
	return nil
}

func (k kind) startDaemon(ctx context.Context, home, logDir, file string, overrides []string) error {
	args := []string{k.prefix + "-start", file}
	for _, override := range overrides {
		args = append(args, "--override="+override)
	}
	logName := strings.TrimSuffix(filepath.Base(file), ".properties") + ".log"
	return daemon.Detach(ctx, home, filepath.Join(logDir, logName), args)
}

// serve runs the server until a signal or its own failure stops it.
func (s *starter) serve(sources conf.Sources, log logrus.FieldLogger, parent *daemon.Parent) error {
	ctx := s.cmd.Context()
	registry := daemon.Registry{Home: sources.Home, Kind: s.name}
	// Looking clears away a predecessor that was killed a moment ago.
	for _, sibling := range registry.Running(ctx) {
		sibling.Close()
	}
	switch pidFile, err := registry.Register(resolve(sources.File)); {
	case err == nil:
		defer pidFile.Remove()
	case parent != nil:
		return err
	default: // as in a read-only container, whose runtime sends the signal
		log.WithError(err).Warn("The stop script will not find this server")
	}

	server, err := s.start(ctx, sources, log)
	if errors.Is(err, context.Canceled) && ctx.Err() != nil {
		log.Info("Stopped by a signal while starting")
		return nil
	}
	if err != nil {
		return err
	}
	if parent != nil {
		parent.Release(nil)
	}

	select {
	case <-ctx.Done():
		return server.Close()
	case <-server.Done():
		cause := cmp.Or(server.Err(), server.Close(), errors.New("no cause was given; see the log"))
		return fmt.Errorf("the %s stopped by itself: %w", s.title, cause)
	}
}

// resolve gives one name to a file that has several, such as conf/x and config/x.
// The file itself need not exist any longer.
func resolve(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	if dir, err := filepath.EvalSymlinks(filepath.Dir(path)); err == nil {
		return filepath.Join(dir, filepath.Base(path))
	}
	return path
}

func newLogger(out io.Writer) *logrus.Logger {
	log := logrus.New()
	log.SetOutput(out)
	log.SetFormatter(&logrus.TextFormatter{FullTimestamp: true, TimestampFormat: "2006-01-02T15:04:05.000Z07:00"})
	return log
}

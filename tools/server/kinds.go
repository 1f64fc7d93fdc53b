// Package server holds the commands that start and stop a broker, the
// single-node ZooKeeper server, and a local cluster of both.
package server

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"syscall"

	"github.com/sirupsen/logrus"
	"github.com/spf13/cobra"

	"gregor/broker"
	"gregor/conf"
	"gregor/zkclient/embedded"
)

// service is a server that has started.
type service interface {
	Done() <-chan struct{}
	Err() error
	Close() error
}

// kind is what differs between the two servers.
type kind struct {
	name    string // in pid files
	title   string // in messages
	prefix  string // of its commands' names
	example string // of a settings file
	start   func(context.Context, conf.Sources, logrus.FieldLogger) (service, error)
}

var (
	brokerKind    = kind{"broker", "broker", "server", "config/server.properties", startBroker}
	zooKeeperKind = kind{"zookeeper", "ZooKeeper server", "zookeeper-server", "config/zookeeper.properties", startZooKeeper}
)

// StartCommand returns the server-start command.
func StartCommand() *cobra.Command {
	s := newStarter(brokerKind)
	s.cmd.Use += " [--override KEY=VALUE]..."
	s.cmd.Flags().StringArrayVar(&s.overrides, "override", nil, "a setting as `key=value`; repeatable, and beats KAFKA_* variables and the file")
	return s.cmd
}

// StopCommand returns the server-stop command.
func StopCommand() *cobra.Command { return stopCommand(brokerKind) }

// ZooKeeperStartCommand returns the zookeeper-server-start command.
func ZooKeeperStartCommand() *cobra.Command { return newStarter(zooKeeperKind).cmd }

// ZooKeeperStopCommand returns the zookeeper-server-stop command.
func ZooKeeperStopCommand() *cobra.Command { return stopCommand(zooKeeperKind) }

func startBroker(ctx context.Context, sources conf.Sources, log logrus.FieldLogger) (service, error) {
	sources.Environ = os.Environ()
	settings, err := conf.Load(sources)
	if err != nil {
		return nil, err
	}
	logNotices(log, settings.Notices)
	// The process is the broker's alone, unlike one that embeds it.
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(settings.SoftMemoryLimit())
	}
	return broker.Start(ctx, settings, broker.Options{Logger: log})
}

func startZooKeeper(_ context.Context, sources conf.Sources, log logrus.FieldLogger) (service, error) {
	settings, err := conf.LoadZooKeeperServer(sources.File, sources.Home)
	if err != nil {
		return nil, err
	}
	logNotices(log, settings.Notices)
	server, err := embedded.Start(embedded.Config{
		Listen:            settings.Listen,
		Dir:               settings.DataDir,
		MinSessionTimeout: settings.MinSessionTimeout,
		MaxSessionTimeout: settings.MaxSessionTimeout,
		Logger:            log,
	})
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("%s is taken, perhaps by another ZooKeeper or a broker with zookeeper.connect=embedded; stop that, or change clientPort", settings.Listen)
	}
	if err != nil {
		return nil, err
	}
	log.WithFields(logrus.Fields{"address": server.Addr(), "dir": settings.DataDir}).Info("ZooKeeper started")
	if server.Secret() != "" {
		log.Infof("It is private, because of %s: name that file in a broker's zookeeper.digest.credentials.file, or remove it to serve anyone",
			filepath.Join(settings.DataDir, embedded.SecretFile))
	}
	return loggedZooKeeper{server, log}, nil
}

// loggedZooKeeper logs its stop, as a broker does.
type loggedZooKeeper struct {
	*embedded.Server
	log logrus.FieldLogger
}

func (z loggedZooKeeper) Close() error {
	defer z.log.Info("ZooKeeper stopped")
	return z.Server.Close()
}

func logNotices(log logrus.FieldLogger, notices []conf.Notice) {
	for _, notice := range notices {
		if notice.Warning {
			log.Warn(notice.Text)
		} else {
			log.Info(notice.Text)
		}
	}
}

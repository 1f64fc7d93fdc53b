// Command gregor is the broker and every tool in bin/.
package main

import (
	"os"

	"gregor/tools/cli"
	"gregor/tools/consumer"
	"gregor/tools/dumplog"
	"gregor/tools/groups"
	"gregor/tools/mirror"
	"gregor/tools/producer"
	"gregor/tools/server"
	"gregor/tools/topics"
	"gregor/tools/transactions"
)

func main() {
	os.Exit(cli.Main(
		server.StartCommand(),
		server.StopCommand(),
		server.ZooKeeperStartCommand(),
		server.ZooKeeperStopCommand(),
		server.ClusterCommand(),
		topics.Command(),
		dumplog.Command(),
		mirror.Command(),
		producer.Command(),
		consumer.Command(),
		groups.Command(),
		groups.CheckerCommand(),
		transactions.Command(),
	))
}

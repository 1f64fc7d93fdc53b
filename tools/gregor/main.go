// Java takes certificates with negative serial numbers, and the truststores of older JDKs have one.
//go:debug x509negativeserial=1

// Command gregor is the broker and every tool in bin/.
package main

import (
	"os"

	"gregor/tools/acls"
	"gregor/tools/brokers"
	"gregor/tools/cli"
	"gregor/tools/configs"
	"gregor/tools/consumer"
	"gregor/tools/dumplog"
	"gregor/tools/election"
	"gregor/tools/groups"
	"gregor/tools/health"
	"gregor/tools/mirror"
	"gregor/tools/perf"
	"gregor/tools/producer"
	"gregor/tools/reassign"
	"gregor/tools/records"
	"gregor/tools/runclass"
	"gregor/tools/server"
	"gregor/tools/topics"
	"gregor/tools/transactions"
	"gregor/tools/verify"
	"gregor/tools/zkmove"
	"gregor/tools/zksecurity"
	"gregor/tools/zkshell"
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
		configs.Command(),
		acls.Command(),
		reassign.Command(),
		reassign.RebalanceCommand(),
		reassign.DrainCommand(),
		election.Command(),
		election.PreferredCommand(),
		records.DeleteCommand(),
		records.OffsetsCommand(),
		brokers.LogDirsCommand(),
		brokers.VersionsCommand(),
		perf.ProducerCommand(),
		perf.ConsumerCommand(),
		zkshell.Command(),
		verify.Command(),
		health.Command(),
		runclass.Command(),
		cli.CompletionCommand(),
		producer.Command(),
		consumer.Command(),
		groups.Command(),
		groups.CheckerCommand(),
		transactions.Command(),
		zkmove.Command(),
		zksecurity.Command(),
	))
}

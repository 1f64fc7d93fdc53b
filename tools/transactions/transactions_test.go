package transactions_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"gregor/broker/brokertest"
	"gregor/protocol/record"
	"gregor/tools/cli/clitest"
	"gregor/tools/consumer"
	"gregor/tools/producer"
	"gregor/tools/transactions"
)

type cluster struct {
	*brokertest.Cluster
	t *testing.T
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// start has a topic t with one plain record.
func start(t *testing.T) cluster {
	t.Parallel()
	c := cluster{brokertest.Start(t, brokertest.Options{Settings: map[string]string{"transaction.state.log.num.partitions": "2"}}), t}
	c.produce("first")
	return c
}

func (c cluster) args(more string) []string {
	return strings.Fields("--bootstrap-server " + c.Addrs()[0] + " " + more)
}

func (c cluster) produce(line string) {
	c.t.Helper()
	clitest.Run(c.t, producer.Command(), line, c.args("--topic t --request-required-acks 1")...).OK(c.t)
}

func (c cluster) run(args string) clitest.Result {
	c.t.Helper()
	return clitest.Run(c.t, transactions.Command(), "", c.args(args)...)
}

// prints takes a regular expression in which | is a tab.
func (c cluster) prints(args string, lines ...string) {
	c.t.Helper()
	want := "^" + strings.ReplaceAll(strings.Join(lines, "\n"), "|", "\t") + "\n$"
	if got := c.run(args).OK(c.t); !regexp.MustCompile(want).MatchString(got) {
		c.t.Errorf("%s gave\n%q, want\n%q", args, got, want)
	}
}

// begin opens a transaction with one record, and returns its producer's id.
func (c cluster) begin(id string) (*kgo.Client, int64) {
	client, err := kgo.NewClient(kgo.SeedBrokers(c.Addrs()...), kgo.TransactionalID(id), kgo.TransactionTimeout(10*time.Minute))
	must(c.t, err)
	c.t.Cleanup(client.Close)
	must(c.t, client.BeginTransaction())
	sent, err := client.ProduceSync(c.t.Context(), &kgo.Record{Topic: "t"}).First()
	must(c.t, err)
	return client, sent.ProducerID
}

// hang puts into the log what older Kafka let through: a write that no coordinator knows of.
func (c cluster) hang(offset, producerID int64) {
	c.Crash(0)
	log, err := os.OpenFile(filepath.Join(c.LogDirs(0)[0], "t-0", "00000000000000000000.log"), os.O_WRONLY|os.O_APPEND, 0)
	must(c.t, err)
	_, err = log.Write(record.Build(record.Header{BaseOffset: offset, Transactional: true, ProducerID: producerID, ProducerEpoch: 3},
		record.Record{Timestamp: time.Now().UnixMilli(), Value: []byte("stuck")}))
	must(c.t, err)
	must(c.t, log.Close())
	c.Restart(0)
}

const (
	listTitles    = "TransactionalId|Coordinator|ProducerId|TransactionState|"
	hangingTitles = `Topic|Partition|ProducerId|ProducerEpoch|CoordinatorEpoch|StartOffset|LastTimestamp|Duration\(min\)|`
)

func TestTablesAreKafkas(t *testing.T) {
	c := start(t)
	c.prints("list", listTitles)
	c.run("describe --transactional-id pay").Fails(t, `"pay" does not exist`)
	done, doneID := c.begin("a-longer-id-than-its-title")
	must(t, done.EndTransaction(t.Context(), kgo.TryCommit))
	clitest.Eventually(t, "the commit's end", func() bool { return strings.Contains(c.run("list").Out, "CompleteCommit") })
	_, openID := c.begin("pay")

	c.prints("list",
		"TransactionalId           |Coordinator|ProducerId|TransactionState|",
		fmt.Sprintf("a-longer-id-than-its-title|0          |%-10d|CompleteCommit  |", doneID),
		fmt.Sprintf("pay                       |0          |%-10d|Ongoing         |", openID))
	c.prints("list --duration-filter 0", listTitles, fmt.Sprintf("pay            |0          |%-10d|Ongoing         |", openID))
	c.prints("list --duration-filter 600000 --json", `\[\]`)
	c.prints("describe --transactional-id pay",
		"CoordinatorId|TransactionalId|ProducerId|ProducerEpoch|TransactionState|TransactionTimeoutMs|CurrentTransactionStartTimeMs|TransactionDurationMs|TopicPartitions|",
		fmt.Sprintf(`0            |pay            |%-10d|0            |Ongoing         |600000              |\d{13} {16}|\d+ +|t-0            |`, openID))
	c.run("describe --transactional-id other").Fails(t, `"other" does not exist`)
	for _, replica := range []string{"", " --broker-id 0"} {
		c.prints("describe-producers --topic t --partition 0"+replica,
			"ProducerId|ProducerEpoch|LatestCoordinatorEpoch|LastSequence|LastTimestamp|CurrentTransactionStartOffset|",
			fmt.Sprintf(`%-10d|0            |0                     |0           |\d{13}|None                         |`, doneID),
			fmt.Sprintf(`%-10d|0            |-1                    |0           |\d{13}|3                            |`, openID))
	}
	c.prints("find-hanging --topic t --max-transaction-timeout 0", hangingTitles)
	if result := c.run("abort --topic t --partition 0 --start-offset 3"); result.OK(t) != "" || !strings.Contains(result.Err, "is not hanging") {
		t.Errorf("got %+v", result)
	}
}

func TestHangingTransactionIsFoundAndAborted(t *testing.T) {
	c := start(t)
	c.hang(1, 7000)
	c.hang(2, 7001)
	c.produce("last")
	reading := clitest.Start(t, consumer.Command(), nil, c.args("--topic t --from-beginning --isolation-level read_committed --max-messages 2")...)
	reading.Out.Await(t, "first")

	c.prints("find-hanging --broker-id 0", hangingTitles)
	c.prints("find-hanging --broker-id 0 --max-transaction-timeout 0", hangingTitles,
		`t    |0        |7000      |3            |-1              |1          |\d{13}|0            |`,
		`t    |0        |7001      |3            |-1              |2          |\d{13}|0            |`)
	c.run("abort --topic t --partition 0 --start-offset 0").Fails(t, "no open transaction starts at offset 0")
	if result := c.run("abort --topic t --partition 0 --start-offset 1"); result != (clitest.Result{}) {
		t.Errorf("got %+v", result)
	}
	var left []struct{ ProducerID int64 }
	must(t, json.Unmarshal([]byte(c.run("find-hanging --topic t --partition 0 --max-transaction-timeout 0 --json").OK(t)), &left))
	if len(left) != 1 || left[0].ProducerID != 7001 || reading.Out.String() != "first\n" {
		t.Errorf("%v is left, and the reader has %q", left, reading.Out.String())
	}
	c.run("abort --topic t --partition 0 --producer-id 7001 --producer-epoch 2 --coordinator-epoch -1").Fails(t, "later epoch")
	c.run("abort --topic t --partition 0 --producer-id 7001 --producer-epoch 3 --coordinator-epoch -1").OK(t)
	if got := reading.Wait(t).OK(t); got != "first\nlast\n" {
		t.Errorf("got %q", got)
	}
}

func TestRefusals(t *testing.T) {
	c := start(t)
	for args, want := range map[string]string{
		"":                           "give one of abort, describe",
		"show":                       `"show"`,
		"list --topic t":             "--topic cannot be used with list",
		"describe":                   "give --transactional-id",
		"find-hanging":               "--topic or --broker-id",
		"find-hanging --partition 0": "give --topic",
		"find-hanging --topic none":  `"none" does not exist`,
		"find-hanging --broker-id 9": "broker 9 has no replica",

		"describe-producers --topic t":                                      "give --partition",
		"describe-producers --topic t --partition 1":                        "no partition 1",
		"abort --topic t --partition 0":                                     "give --start-offset or --producer-id",
		"abort --topic t --partition 0 --producer-id 1":                     "give --producer-epoch",
		"abort --topic t --partition 0 --start-offset 1 --producer-epoch 1": "cannot be used",
	} {
		c.run(args).Fails(t, want)
	}
}

package perf_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"

	"gregor/broker/brokertest"
	"gregor/tools/cli/clitest"
	"gregor/tools/consumer"
	"gregor/tools/perf"
	"gregor/tools/transactions"
)

// start returns a function that runs a command line, in which BROKER is a new broker.
func start(t *testing.T) func(*cobra.Command, string) clitest.Result {
	t.Parallel()
	addr := brokertest.Start(t, brokertest.Options{Settings: map[string]string{
		"group.initial.rebalance.delay.ms": "0", "offsets.topic.num.partitions": "1", "transaction.state.log.num.partitions": "1",
	}}).Addrs()[0]
	return func(cmd *cobra.Command, args string) clitest.Result {
		t.Helper()
		return clitest.Run(t, cmd, "", strings.Fields(strings.ReplaceAll(args, "BROKER", addr))...)
	}
}

func matches(t *testing.T, got, pattern string) {
	t.Helper()
	if !regexp.MustCompile(`\A` + strings.ReplaceAll(pattern, "#", `\d+`) + `\z`).MatchString(got) {
		t.Errorf("%q does not match %q", got, pattern)
	}
}

func TestAThrottledLoadIsWrittenAndReadBack(t *testing.T) {
	run := start(t)
	began := time.Now()
	out := run(perf.ProducerCommand(), "--topic perf --num-records 1400 --record-size 100 --throughput 4000 --reporting-interval 100 "+
		"--producer-props bootstrap.servers=BROKER acks=1 linger.ms=1").OK(t)
	if elapsed := time.Since(began); elapsed < 345*time.Millisecond {
		t.Errorf("the load took only %v", elapsed)
	}
	matches(t, out, `(# records sent, #\.\d records/sec \(#\.\d\d MB/sec\), #\.\d ms avg latency, #\.\d max latency\.\n)+`+
		`1400 records sent, #\.\d{6} records/sec \(0\.\d\d MB/sec\), #\.\d\d ms avg latency, #\.\d\d ms max latency, # ms 50th, # ms 95th, # ms 99th, # ms 99\.9th\.\n`)

	const columns, when = "data.consumed.in.MB, MB.sec, data.consumed.in.nMsg, nMsg.sec", `#-#-# #:#:#:\d{3}, `
	matches(t, run(perf.ConsumerCommand(), "--broker-list BROKER --topic perf --messages 1400 --threads 1").OK(t),
		"start.time, end.time, "+columns+"\n"+when+when+`0\.1335, #\.\d{4}, 1400, #\.\d{4}\n`)
	matches(t, run(perf.ConsumerCommand(), "--bootstrap-server BROKER --include p.* --messages 1000 --group g --show-detailed-stats --reporting-interval 600000").OK(t),
		"time, threadId, "+columns+", rebalance.time.ms, fetch.time.ms, fetch.MB.sec, fetch.nMsg.sec\n"+when+`0, 0\.0954, #\.#, 1000, #\.#, #, #, #\.#, #\.#\n`)

	rest := run(perf.ConsumerCommand(), "--broker-list BROKER --topic perf --messages 1000 --group g --timeout 3000 --hide-header")
	rest.Fails(t, "only 400 of 1000")
	matches(t, rest.Out, when+when+`0\.0381, #\.#, 400, #\.#\n`)
}

func TestPayloadsAndTransactions(t *testing.T) {
	run := start(t)
	run(perf.ProducerCommand(), "--bootstrap-server BROKER --topic numbers --num-records 5 --throughput 100 --payload-monotonic --transaction-duration-ms 15 --transactional-id load").OK(t)
	matches(t, run(consumer.Command(), "--bootstrap-server BROKER --topic numbers --from-beginning --isolation-level read_committed --max-messages 5").OK(t), "0\n1\n2\n3\n4\n")
	matches(t, run(transactions.Command(), "--bootstrap-server BROKER list --json").OK(t), `.*"load".*Commit.*\n`)

	file := filepath.Join(t.TempDir(), "payloads")
	if err := os.WriteFile(file, []byte("caf\xe9 \r\nb\r\n"), 0o644); err != nil {
		t.Fatal(err)
	}
	run(perf.ProducerCommand(), "--bootstrap-server BROKER --topic lines --num-records 60 --throughput -1 --payload-file "+file).OK(t)
	out := run(consumer.Command(), "--bootstrap-server BROKER --topic lines --from-beginning --max-messages 60").OK(t)
	if got := slices.Compact(slices.Sorted(strings.Lines(out))); !slices.Equal(got, []string{"b\n", "caf\xe9 \n"}) {
		t.Errorf("the values are %q", got)
	}
}

func TestFailures(t *testing.T) {
	run := start(t)
	const load = "--bootstrap-server BROKER --topic t --num-records 3 "
	for args, want := range map[string]string{
		"--topic t --record-size 1": "--num-records",
		load:                        "--record-size",
		load + "--record-size 1 --payload-monotonic":         "cannot be used with",
		load + "--record-size 1 --throughput 0":              "--throughput",
		load + "--record-size 1 acks=1":                      "unexpected argument",
		load + "--record-size 1 --producer-props a=b acks 1": "not key=value",
		load + "--payload-file " + os.DevNull:                "is empty",
		load + "--payload-file x --payload-delimiter |":      "backslash",
		load + "--record-size 2000000":                       "took 0 of 3 records",
	} {
		run(perf.ProducerCommand(), args).Fails(t, want)
	}
	for args, want := range map[string]string{
		"--broker-list BROKER --topic t":                                "--messages",
		"--broker-list BROKER --topic missing --messages 1":             "kafka-topics.sh --create",
		"--broker-list BROKER --topic t --messages 1 --date-format EEE": `"E"`,
		"--zookeeper localhost:2181 --topic t --messages 1":             "--broker-list",
	} {
		run(perf.ConsumerCommand(), args).Fails(t, want)
	}
}

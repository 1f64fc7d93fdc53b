package consumer_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"gregor/broker/brokertest"
	"gregor/tools/cli/clitest"
	"gregor/tools/consumer"
	"gregor/tools/producer"
	"gregor/tools/topics"
	"gregor/zkclient/zktest"
)

type cluster struct {
	t    *testing.T
	addr string
}

func start(t *testing.T, settings map[string]string) cluster {
	return cluster{t, brokertest.Start(t, brokertest.Options{Settings: settings}).Addrs()[0]}
}

func (c cluster) args(more string) []string {
	return strings.Fields("--bootstrap-server " + c.addr + " " + more)
}

func (c cluster) produce(args, input string) {
	c.t.Helper()
	clitest.Run(c.t, producer.Command(), input, c.args(args)...).OK(c.t)
}

func (c cluster) consume(args string) *clitest.Running {
	return clitest.Start(c.t, consumer.Command(), nil, c.args(args)...)
}

func (c cluster) prints(args, want string) {
	c.t.Helper()
	result := c.consume(args).Wait(c.t)
	total := fmt.Sprintf("Processed a total of %d messages\n", strings.Count(want, "\n"))
	if result.OK(c.t) != want || !strings.HasSuffix(result.Err, total) {
		c.t.Errorf("%s gave %+v, want %q", args, result, want)
	}
}

func sorted(text string) string {
	return strings.Join(slices.Sorted(strings.Lines(text)), "")
}

func TestWhereReadingStartsAndEnds(t *testing.T) {
	c := start(t, nil)
	c.produce("--topic t", "a\n\nc\nd")
	c.prints("--topic t --from-beginning --max-messages 3", "a\n\nc\n")
	c.prints("--topic t --from-beginning --max-messages 0", "")
	c.prints("--topic t --consumer-property auto.offset.reset=earliest --max-messages 1", "a\n")
	c.prints("--topic t --partition 0 --offset earliest --max-messages 1", "a\n")
	c.prints("--topic t --partition 0 --offset 2 --max-messages 2", "c\nd\n")
	c.prints("--topic t --partition 0 --offset 99 --timeout-ms 300", "")
	c.prints("--topic t --partition 0 --offset latest --timeout-ms 300", "")
}

func TestStartsAtTheEndAndStopsCleanlyOnASignal(t *testing.T) {
	c := start(t, nil)
	c.produce("--topic t", "old")
	running := c.consume("--topic t")
	clitest.Eventually(t, "a new record", func() bool {
		c.produce("--topic t", "new")
		return running.Out.String() != ""
	})
	running.Interrupt()
	result := running.Wait(t)
	if out := result.OK(t); strings.Contains(out, "old") || result.Err != fmt.Sprintf("Processed a total of %d messages\n", strings.Count(out, "\n")) {
		t.Errorf("got %+v", result)
	}
}

func TestNothingIsMissedOfALaterTopicOrPartition(t *testing.T) {
	c := start(t, nil)
	running := c.consume("--topic later --max-messages 4")
	running.Err.Await(t, "does not exist yet")
	c.produce("--topic later", "a")
	running.Out.Await(t, "a")
	clitest.Run(t, topics.Command(), "", c.args("--alter --topic later --partitions 3")...).OK(t)
	c.produce("--topic later", "b\nc\nd")
	if got := sorted(running.Wait(t).OK(t)); got != "a\nb\nc\nd\n" {
		t.Errorf("got %q", got)
	}
	c.prints("--topic later --partition 2 --offset 0 --max-messages 1 --property print.partition=true --property print.value=false", "Partition:2\n")
}

func TestIncludeReadsMatchingTopics(t *testing.T) {
	c := start(t, nil)
	for _, topic := range []string{"catalog-a", "log-a", "log-b"} {
		c.produce("--topic "+topic, topic)
	}
	if got := sorted(c.consume("--whitelist log-.* --from-beginning --max-messages 2").Wait(t).OK(t)); got != "log-a\nlog-b\n" {
		t.Errorf("got %q", got)
	}
}

func TestLayoutIsKafkas(t *testing.T) {
	c := start(t, nil)
	c.produce("--topic t --property parse.headers=true --property parse.key=true --property null.marker=-", "a:1,b:-\tk\t\xff\n-\t-\t-\n")
	const read = "--topic t --from-beginning --max-messages 2 --property print.key=true --property print.headers=true "
	got := c.consume(read + "--property print.timestamp=true --property print.partition=true --property print.offset=true").Wait(t).OK(t)
	want := "CreateTime:T\tPartition:0\tOffset:0\ta:1,b:null\tk\t\xff\nCreateTime:T\tPartition:0\tOffset:1\tNO_HEADERS\tnull\tnull\n"
	if regexp.MustCompile(`\d{13}`).ReplaceAllString(got, "T") != want {
		t.Errorf("got %q, want %q", got, want)
	}
	got = c.consume(read + "--property key.separator=| --property line.separator=; --property headers.separator=& --property null.literal=").Wait(t).OK(t)
	if want := "a:1&b:|k|\xff;NO_HEADERS||;"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestOutageDoesNotPassForTheEnd(t *testing.T) {
	addr := zktest.FreeAddr(t)
	proxy := zktest.NewProxy(t, addr)
	start(t, map[string]string{"listeners": "PLAINTEXT://" + addr, "advertised.listeners": "PLAINTEXT://" + proxy.Addr()})
	c := cluster{t, proxy.Addr()}
	c.produce("--topic t", "a")
	waiting := c.consume("--topic t --from-beginning --consumer-property default.api.timeout.ms=3000")
	waiting.Out.Await(t, "a")
	timed := c.consume("--topic t --from-beginning --timeout-ms 3000")
	timed.Out.Await(t, "a")
	proxy.Cut()
	for _, running := range []*clitest.Running{waiting, timed} {
		if result := running.Wait(t); result.Code == 0 || !strings.Contains(result.Err, "no broker") {
			t.Errorf("got %+v", result)
		}
	}
	proxy.Restore()
}

func TestRefusals(t *testing.T) {
	c := start(t, nil)
	c.produce("--topic t", "a")
	for args, want := range map[string]string{
		"":                                              "give --topic",
		"--topic t --partition 1":                       "no partition 1",
		"--topic t --offset 1":                          "add --partition",
		"--topic t --partition 0 --offset x":            "earliest, latest",
		"--topic t --group g --partition 0":             "leave out --partition",
		"--topic t --group=":                            "--group is empty",
		"--topic t --zookeeper localhost:1":             "cannot be used with --zookeeper",
		"--topic t --group g --delete-consumer-offsets": "needs --zookeeper",
		"--topic t --formatter kafka.coordinator.group.GroupMetadataManager": "single quotes",
		"--topic t --formatter Mine":                                         "not supported",
		"--topic bad!":                                                       "bad!",
		"--topic t --group g --consumer-property partition.assignment.strategy=Mine": "use RangeAssignor",
		"--topic t --property value.deserializer=Long":                               "not supported",
		"--topic t --partition 0 --offset 1 --from-beginning":                        "cannot be used",
	} {
		c.consume(args).Wait(t).Fails(t, want)
	}
}

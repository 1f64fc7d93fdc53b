package verify_test

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"gregor/broker/brokertest"
	"gregor/protocol/record"
	"gregor/tools/cli/clitest"
	"gregor/tools/producer"
	"gregor/tools/topics"
	"gregor/tools/verify"
)

type cluster struct {
	*brokertest.Cluster
	t *testing.T
}

// start returns a cluster with three records in the topic t.
func start(t *testing.T, brokers int, assignment string) cluster {
	t.Parallel()
	c := cluster{brokertest.Start(t, brokertest.Options{Brokers: brokers}), t}
	clitest.Run(t, topics.Command(), "", "--bootstrap-server", c.Addrs()[0], "--create", "--topic", "t", "--replica-assignment", assignment).OK(t)
	c.produce("first\nsecond\nthird")
	return c
}

func (c cluster) produce(lines string) {
	clitest.Run(c.t, producer.Command(), lines, "--bootstrap-server", c.Addrs()[0], "--topic", "t").OK(c.t)
}

func (c cluster) verify(args string) *clitest.Running {
	return clitest.Start(c.t, verify.Command(), nil, strings.Fields("--broker-list "+c.Addrs()[0]+" "+args)...)
}

func TestItFollowsTheLogAndReportsTheLag(t *testing.T) {
	c := start(t, 1, "0")
	running := c.verify("--topic-white-list t --report-interval-ms 1 --max-wait-ms 10")
	running.Out.Await(t, "at offset 3")
	c.produce("fourth")
	running.Out.Await(t, "at offset 4")
	running.Interrupt()
	const when = `\d{4}-\d\d-\d\d \d\d:\d\d:\d\d,\d{3}: `
	if out := running.Wait(t).OK(t); !regexp.MustCompile(`\A` + when + `verification process is started\.\n(` + when + `max lag is 0 for partition \[t,0\] at offset [34] among 1 partitions\n)+\z`).MatchString(out) {
		t.Errorf("printed %q", out)
	}
	if out := c.verify("--once --fetch-size 1").Wait(t).OK(t); !strings.HasSuffix(out, "the replicas agree on 4 records in 1 partitions\n") {
		t.Errorf("printed %q", out)
	}
	c.verify("--topics-include other").Wait(t).Fails(t, "no topic matches")
}

func TestAReplicaThatCannotBeReadIsNotTakenToAgree(t *testing.T) {
	c := start(t, 2, "0:1")
	c.Stop(1)
	c.verify("--once").Wait(t).Fails(t, "cannot read replica 1 of t-0")
}

func TestAFollowerWithOtherRecordsIsFound(t *testing.T) {
	c := start(t, 2, "0:1")
	if out := c.verify("--once").Wait(t).OK(t); !strings.HasSuffix(out, "the replicas agree on 3 records in 1 partitions\n") {
		t.Errorf("printed %q", out)
	}

	c.Stop(1)
	path := filepath.Join(c.LogDirs(1)[0], "t-0", "00000000000000000000.log")
	log, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	header, first, _ := record.First(log)
	var records []record.Record
	for r, err := range record.Records(first) {
		if err != nil {
			t.Fatal(err)
		}
		records = append(records, record.Record{Timestamp: r.Timestamp, Value: bytes.ToUpper(r.Value)})
	}
	copy(log, record.Build(header, records...))
	if err := os.WriteFile(path, log, 0o644); err != nil {
		t.Fatal(err)
	}
	c.Restart(1)
	c.verify("--once").Wait(t).Fails(t, "partition t-0", "replicas 0 and 1 have different records at offset 0")
}

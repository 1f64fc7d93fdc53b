package topics_test

import (
	"strings"
	"testing"

	"gregor/broker/brokertest"
	"gregor/tools/cli/clitest"
	"gregor/tools/consumer"
	"gregor/tools/producer"
)

func (k tool) create(names ...string) {
	k.t.Helper()
	for _, name := range names {
		k.run("--create --partitions 1 --topic " + name).OK(k.t)
	}
}

func TestDeleteTakesANameOrAPattern(t *testing.T) {
	eachWay(t, func(t *testing.T, k tool) {
		k.create("a.b", "a-b", "log-1", "log-2")
		k.comesToPrint("--list", "a-b\na.b\nlog-1\nlog-2\n")
		if out := k.run("--delete --topic a.b").OK(t); !strings.Contains(out, "a.b") || strings.Contains(out, "a-b") {
			t.Errorf("got %q", out)
		}
		k.run("--delete --topic log-.*").OK(t)
		k.comesToPrint("--list", "a-b\n")

		k.create("a.b")
		k.comesToPrint("--list", "a-b\na.b\n")
	})
}

func TestDeleteOfAMissingOrInternalTopicDeletesNothing(t *testing.T) {
	eachWay(t, func(t *testing.T, k tool) {
		k.create("First", "__consumer_offsets")
		k.comesToPrint("--list", "First\n__consumer_offsets\n")
		k.run("--delete --topic missing").Fails(t, "does not exist", "--if-exists")
		k.prints("--delete --topic missing --if-exists", "")
		k.run("--delete --topic .*").Fails(t, "__consumer_offsets", "--exclude-internal")
		k.prints("--list", "First\n__consumer_offsets\n")
	})
}

func TestWithDeletionOffTheMarkAndTheRecordsStay(t *testing.T) {
	byBroker, byZooKeeper := toolsFor(t, brokertest.Start(t, brokertest.Options{}))
	first := strings.Fields(byBroker.target + " --topic first")
	clitest.Run(t, producer.Command(), "kept\n", first...).OK(t)
	byBroker.run("--delete --topic first").Fails(t, "first", "delete.topic.enable")
	byZooKeeper.prints("--list", "first\n")

	for range 2 {
		if out := byZooKeeper.run("--delete --topic first").OK(t); !strings.HasPrefix(out, "Topic first is marked for deletion.\n") || !strings.Contains(out, "delete.topic.enable") {
			t.Errorf("got %q", out)
		}
	}
	byBroker.create("later") // by whose end the controller has seen the mark
	byZooKeeper.prints("--list", "first - marked for deletion\nlater\n")
	if out := byZooKeeper.run("--describe --topic first").OK(t); !strings.Contains(out, "\tMarkedForDeletion: true\n") {
		t.Errorf("got %q", out)
	}
	if got := clitest.Run(t, consumer.Command(), "", append(first, "--from-beginning", "--max-messages=1")...).OK(t); got != "kept\n" {
		t.Errorf("read %q", got)
	}
}

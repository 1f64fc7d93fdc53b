package history

import (
	"context"
	"errors"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
)

const replicationFactor = 3

type topic struct {
	name       string
	partitions int32
	policy     Policy
}

var (
	// events is written by idempotent producers, and read by both groups.
	events = topic{"events", 2, Kept}
	// ledger gets a part of every transaction, and so tells the outcome of those in doubt.
	ledger = topic{"ledger", 2, Kept}
	// mixed has acks=1 records between those that must reach the disk.
	mixed = topic{"mixed", 1, Kept}
	table = topic{"table", 1, Compacted}
	// scratch loses records to retention, and is deleted and made again.
	scratch = topic{"scratch", 1, Expiring}

	topics = []topic{events, ledger, mixed, table, scratch}
)

// Settings returns what the workloads need of every broker.
func Settings() map[string]string {
	return map[string]string{
		"auto.create.topics.enable":    "false",
		"delete.topic.enable":          "true",
		"group.min.session.timeout.ms": "1000",
		// These keep the cleaner and retention at work in a short run.
		"log.cleaner.backoff.ms":          "1000",
		"log.retention.check.interval.ms": "1000",
	}
}

func isInternal(name string) bool { return strings.HasPrefix(name, "__") }

func policyOf(name string) Policy {
	for _, t := range topics {
		if t.name == name {
			return t.policy
		}
	}
	return Compacted // as the coordinators' are
}

func (t topic) partition(index int32) Partition { return Partition{Topic: t.name, Partition: index} }

// create succeeds also if the topic is there.
func (r *Run) create(ctx context.Context, t topic) error {
	config := map[string]*string{
		"min.insync.replicas": new(strconv.Itoa(r.options.MinISR)), "segment.bytes": new("16384"),
		"file.delete.delay.ms": new("500"), "retention.ms": new("-1"),
	}
	switch t.policy {
	case Compacted:
		config["cleanup.policy"], config["min.cleanable.dirty.ratio"] = new("compact"), new("0.1")
		config["segment.ms"], config["delete.retention.ms"] = new("1000"), new("2000")
	case Expiring:
		config["segment.ms"], config["retention.ms"] = new("1000"), new("2000")
		config["message.timestamp.type"] = new("LogAppendTime")
	}
	_, err := kadm.NewClient(r.admin).CreateTopic(ctx, t.partitions, replicationFactor, config, t.name)
	if errors.Is(err, kerr.TopicAlreadyExists) {
		return nil
	}
	return err
}

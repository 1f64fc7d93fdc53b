package reassign

import (
	"fmt"

	"gregor/tools/cli"
	"gregor/tools/manage"
	"gregor/zkclient"
)

// wording is the lines that scripts look for. A script that gives --zookeeper was
// written for those of Kafka 0.11, and one that gives --bootstrap-server for those of 3.9.
type wording struct {
	// logDirs says that each entry of a plan has "log_dirs".
	logDirs bool

	throttled string // takes the rate
	started   func(names []zkclient.TopicPartition) string

	statusHeading, statusEnd string
	partition                func(zkclient.TopicPartition) string
	completed, inProgress    string // take the partition
	failed                   string // takes the partition, its replicas and the plan's
	unthrottled              func(brokers []int32, topics []string) string
}

var oldWording = wording{
	throttled:     "The throttle limit was set to %d B/s\n",
	started:       func([]zkclient.TopicPartition) string { return "Successfully started reassignment of partitions.\n" },
	statusHeading: "Status of partition reassignment: \n",
	partition:     manage.Bracketed,
	completed:     "Reassignment of partition %s completed successfully\n",
	inProgress:    "Reassignment of partition %s is still in progress\n",
	failed:        "Reassignment of partition %[1]s failed\n",
	unthrottled:   func([]int32, []string) string { return "Throttle was removed.\n" },
}

var newWording = wording{
	logDirs:   true,
	throttled: "The inter-broker throttle limit was set to %d B/s\n",
	started: func(names []zkclient.TopicPartition) string {
		return fmt.Sprintf("Successfully started partition reassignment%s for %s\n", plural(len(names)), cli.Join(names, ","))
	},
	statusHeading: "Status of partition reassignment:\n",
	statusEnd:     "\n",
	partition:     zkclient.TopicPartition.String,
	completed:     "Reassignment of partition %s is completed.\n",
	inProgress:    "Reassignment of partition %s is still in progress.\n",
	failed:        "There is no active reassignment of partition %s, but replica set is %s rather than %s.\n",
	unthrottled: func(brokers []int32, topics []string) string {
		return fmt.Sprintf("Clearing broker-level throttles on broker%s %s\nClearing topic-level throttles on topic%s %s\n",
			plural(len(brokers)), cli.Join(brokers, ","), plural(len(topics)), cli.Join(topics, ","))
	},
}

func plural(count int) string {
	if count == 1 {
		return ""
	}
	return "s"
}

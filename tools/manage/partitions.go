package manage

import (
	"fmt"
	"maps"
	"slices"

	"gregor/tools/cli"
	"gregor/tools/client"
	"gregor/zkclient"
)

// Failures are the partitions for which a request failed, while it may have succeeded for others.
type Failures map[zkclient.TopicPartition]error

// maxFailuresNamed keeps the failure of a large request to a line that can be read.
const maxFailuresNamed = 10

// Err returns nil if there are none, and otherwise gives the cause of the first.
func (f Failures) Err(what string) error {
	names := slices.SortedFunc(maps.Keys(f), zkclient.TopicPartition.Compare)
	switch len(names) {
	case 0:
		return nil
	case 1:
		return fmt.Errorf("%s failed for %v: %w", what, names[0], client.Explain(f[names[0]]))
	}
	return fmt.Errorf("%s failed for %s; for the first: %w", what, Abridge(names), client.Explain(f[names[0]]))
}

// Abridge names the first few of some partitions, and counts the rest.
func Abridge(names []zkclient.TopicPartition) string {
	if len(names) <= maxFailuresNamed {
		return cli.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", cli.Join(names[:maxFailuresNamed], ", "), len(names)-maxFailuresNamed)
}

// Entry is one of a file's partitions. Pointers tell what was left out, or null, from 0.
type Entry struct {
	Topic     string   `json:"topic"`
	Partition *int32   `json:"partition"`
	Replicas  []*int32 `json:"replicas"`
	LogDirs   []string `json:"log_dirs"`
	Offset    *int64   `json:"offset"`
}

// Name returns the partition of an entry that ReadEntries has checked.
func (e Entry) Name() zkclient.TopicPartition {
	return zkclient.TopicPartition{Topic: e.Topic, Partition: *e.Partition}
}

// ReadEntries reads the JSON in which all of Kafka's tools take partitions. There is at least one, and none is there twice.
func ReadEntries(file string) ([]Entry, error) {
	content, err := cli.ReadJSON[struct {
		Version    *int32  `json:"version"`
		Partitions []Entry `json:"partitions"`
	}](file)
	if err == nil {
		err = CheckVersion(file, content.Version)
	}
	if err != nil {
		return nil, err
	}
	if len(content.Partitions) == 0 {
		return nil, fmt.Errorf(`%s lists no partition; it takes {"partitions":[{"topic":"first","partition":0,...}]}`, file)
	}
	seen := map[zkclient.TopicPartition]bool{}
	for i, entry := range content.Partitions {
		switch {
		case entry.Topic == "":
			return nil, fmt.Errorf(`%s: entry %d has no "topic"; add it`, file, i+1)
		case entry.Partition == nil || *entry.Partition < 0:
			return nil, fmt.Errorf(`%s: entry %d has no "partition" from 0 up; add it`, file, i+1)
		case seen[entry.Name()]:
			return nil, fmt.Errorf("%s lists %v twice; keep one entry", file, entry.Name())
		}
		seen[entry.Name()] = true
	}
	return content.Partitions, nil
}

// CheckVersion accepts a file's "version" if it is 1 or absent.
func CheckVersion(file string, version *int32) error {
	if version != nil && *version != 1 {
		return fmt.Errorf(`%s has "version" %d; only 1 is known`, file, *version)
	}
	return nil
}

// Bracketed writes a partition as the tools of Kafka 0.11 do.
func Bracketed(name zkclient.TopicPartition) string {
	return fmt.Sprintf("[%s,%d]", name.Topic, name.Partition)
}

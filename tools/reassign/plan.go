package reassign

import (
	"fmt"
	"slices"

	"gregor/tools/cli"
	"gregor/tools/manage"
	"gregor/tools/reassign/balance"
	"gregor/zkclient"
)

// anyDir in a plan's "log_dirs" leaves the choice to the broker.
const anyDir = "any"

func readPlan(file string) (zkclient.Targets, error) {
	entries, err := manage.ReadEntries(file)
	plan := zkclient.Targets{}
	for _, entry := range entries {
		var replicas []int32
		for _, id := range entry.Replicas {
			if id == nil {
				return nil, fmt.Errorf(`%s: %v has null among its "replicas"; give brokers' ids`, file, entry.Name())
			}
			replicas = append(replicas, *id)
		}
		if err := zkclient.CheckReplicas(replicas); err != nil {
			return nil, fmt.Errorf(`%s: %v %w; correct its "replicas"`, file, entry.Name(), err)
		}
		if slices.ContainsFunc(entry.LogDirs, func(dir string) bool { return dir != anyDir }) {
			return nil, fmt.Errorf(`%s: %v names a log dir, but %s; write "any"`, file, entry.Name(), oneDirOnly)
		}
		plan[entry.Name()] = replicas
	}
	return plan, err
}

// planJSON writes a plan as readPlan and Kafka's tool read it.
func planJSON(plan zkclient.Targets, withLogDirs bool) string {
	type entry struct {
		Topic     string   `json:"topic"`
		Partition int32    `json:"partition"`
		Replicas  []int32  `json:"replicas"`
		LogDirs   []string `json:"log_dirs,omitempty"`
	}
	entries := []entry{}
	for _, name := range plan.Partitions() {
		e := entry{Topic: name.Topic, Partition: name.Partition, Replicas: plan[name]}
		if withLogDirs {
			e.LogDirs = slices.Repeat([]string{anyDir}, len(e.Replicas))
		}
		entries = append(entries, e)
	}
	return cli.JSON(struct {
		Version    int     `json:"version"`
		Partitions []entry `json:"partitions"`
	}{1, entries})
}

// placement returns where the partitions of some topics are, leaving aside moves in progress.
func placement(layout manage.Layout, topics map[string]bool) zkclient.Targets {
	current := zkclient.Targets{}
	for name, p := range layout.Partitions {
		if topics[name.Topic] {
			current[name] = p.Origin()
		}
	}
	return current
}

func topicsOf(plan zkclient.Targets) map[string]bool {
	topics := map[string]bool{}
	for name := range plan {
		topics[name.Topic] = true
	}
	return topics
}

// planner is balance.Even or balance.Evacuate.
type planner func([]balance.Broker, []balance.Partition) [][]int32

// propose returns new replicas, on these brokers, for each of the current partitions.
func (plan planner) propose(current zkclient.Targets, ids []int32, racks map[int32]string) zkclient.Targets {
	brokers := make([]balance.Broker, len(ids))
	for i, id := range ids {
		brokers[i] = balance.Broker{ID: id, Rack: racks[id]}
	}
	names := current.Partitions()
	partitions := make([]balance.Partition, len(names))
	for i, name := range names {
		partitions[i] = balance.Partition{Topic: name.Topic, Replicas: current[name]}
	}
	proposed := zkclient.Targets{}
	for i, replicas := range plan(brokers, partitions) {
		proposed[names[i]] = replicas
	}
	return proposed
}

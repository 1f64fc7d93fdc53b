package reassign

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"gregor/tools/cli"
	"gregor/tools/manage"
	"gregor/tools/reassign/balance"
)

func (o *options) generate() (work, error) {
	ids, err := cli.ParseIDs("--broker-list", o.brokerList)
	if err != nil {
		return nil, err
	}
	topics, err := readTopics(o.topicsFile)
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context, cluster manage.Cluster) error {
		layout, err := cluster.Layout(ctx)
		if err != nil {
			return err
		}
		for _, id := range ids {
			if !layout.IsLive(id) {
				return fmt.Errorf("broker %d is not live; start it, or take it out of --broker-list", id)
			}
		}
		current := placement(layout, topics)
		found := topicsOf(current)
		for _, topic := range slices.Sorted(maps.Keys(topics)) {
			if !found[topic] {
				return manage.UnknownTopic(topic)
			}
		}
		for _, name := range current.Partitions() {
			if len(current[name]) > len(ids) {
				return fmt.Errorf("%v has %d replicas; give at least that many brokers in --broker-list", name, len(current[name]))
			}
		}
		if o.ignoreRacks {
			clear(layout.Racks)
		}
		proposed := planJSON(planner(balance.Even).propose(current, ids, layout.Racks), o.words.logDirs)
		if len(cli.Given(o.cmd, "json")) > 0 {
			return cli.Print(o.cmd, proposed)
		}
		return cli.Print(o.cmd, "Current partition replica assignment\n"+planJSON(current, o.words.logDirs)+
			"\nProposed partition reassignment configuration\n"+proposed)
	}, nil
}

func readTopics(file string) (map[string]bool, error) {
	content, err := cli.ReadJSON[struct {
		Version *int32 `json:"version"`
		Topics  []struct {
			Topic string `json:"topic"`
		} `json:"topics"`
	}](file)
	if err != nil {
		return nil, err
	}
	topics := map[string]bool{}
	for _, entry := range content.Topics {
		topics[entry.Topic] = true
	}
	if len(topics) == 0 || topics[""] {
		return nil, fmt.Errorf(`%s does not list topics; it takes {"topics":[{"topic":"first"},{"topic":"second"}]}`, file)
	}
	return topics, manage.CheckVersion(file, content.Version)
}

package main

import "maps"

// A setup is how the contenders are run. Rows with the same one share their brokers.
type setup struct {
	// brokers is also the number of replicas. With more than one, writes ask for acks=all.
	brokers int
	// settings are for every product alike. Where there are any, Gregor has Kafka's durability.
	settings map[string]string
	// alsoSyncing adds Gregor on its default durability.
	alsoSyncing bool
}

var pageCacheOnly = map[string]string{"log.flush.on.ack": "false"}

// oneCoordinator lets a single broker keep groups and transactions.
var oneCoordinator = map[string]string{
	"offsets.topic.replication.factor":         "1",
	"transaction.state.log.replication.factor": "1",
	"transaction.state.log.min.isr":            "1",
	"group.initial.rebalance.delay.ms":         "0",
	// It would work during another contender's turn.
	"log.cleaner.enable": "false",
}

var (
	alone        = &setup{brokers: 1}
	replicated   = &setup{brokers: clusterSize}
	coordinating = &setup{brokers: 1, settings: oneCoordinator, alsoSyncing: true}
	handingOver  = &setup{brokers: 2, settings: map[string]string{
		// The election of one partition is a small part of the time.
		"offsets.topic.num.partitions":     "1",
		"offsets.topic.replication.factor": "2",
		"auto.leader.rebalance.enable":     "false",
		"log.cleaner.enable":               "false",
		// A follower of Kafka's may wait out its last fetch before it leads.
		"replica.fetch.wait.max.ms": "50",
	}}
	cleaning = &setup{brokers: 1, settings: map[string]string{"log.cleaner.enable": "true", "log.cleaner.backoff.ms": "20"}}

	setups = []*setup{alone, replicated, coordinating, handingOver, cleaning}
)

// merge returns all the settings. Later ones win.
func merge(settings ...map[string]string) map[string]string {
	merged := map[string]string{}
	for _, s := range settings {
		maps.Copy(merged, s)
	}
	return merged
}

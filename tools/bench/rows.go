package main

// A row is a trial with the goal that Gregor is held to.
type row struct {
	name        string
	description string
	trial       trial
	unit        unit
	// goal is Gregor's work per CPU second over the fastest peer's, or zero for none.
	goal  float64
	setup *setup
}

// A unit is what a row counts as work.
type unit struct {
	symbol string
	of     func(tally) int64
}

var (
	inRecords = unit{"rec", func(t tally) int64 { return t.records }}
	inBytes   = unit{"B", func(t tally) int64 { return t.bytes }}
)

// counting returns the unit of a trial that tallies something else as records.
func counting(things string) unit { return unit{" " + things, inRecords.of} }

// usualBatch is what a busy Java producer sends on its default batch.size.
var usualBatch = batchSpec{valueBytes: 100, maxBytes: 16 << 10}

var rows = []row{
	{"produce-100", "one 100 B record a request", onNewTopics{produceLoad{batchSpec{valueBytes: 100}}}, inRecords, 2, alone},
	{"produce-16k", "16 KB batches of 100 B records", onNewTopics{produceLoad{usualBatch}}, inRecords, 2, alone},
	{"produce-500k", "500 KB batches of 1 KB records", onNewTopics{produceLoad{batchSpec{valueBytes: 1 << 10, maxBytes: 500 << 10}}}, inBytes, 0.9, alone},
	{"fetch-16k", "16 KB a request", onNewTopics{fetchLoad{usualBatch, 16 << 10}}, inBytes, 2, alone},
	{"fetch-1m", "1 MB a request", onNewTopics{fetchLoad{usualBatch, 1 << 20}}, inBytes, 0.9, alone},
	// Only Gregor has these writes on disk when it answers.
	{"replicated-16k", "16 KB batches, acks=all, 3 replicas", onNewTopics{produceLoad{usualBatch}}, inRecords, 0, replicated},
	{"group-commits", "one offset a commit", onNewTopics{commitLoad{}}, counting("commits"), 2, coordinating},
	{"group-rebalance", "200 members join and sync", onNewTopics{rebalanceLoad{members: 200}}, counting("rebalances"), 2, coordinating},
	{"transactions", "ten 100 B records in each", onNewTopics{transactionLoad{}}, counting("transactions"), 2, coordinating},
	{"group-load", "a new coordinator loads the offsets", offsetLoading{}, counting("offsets"), 2, handingOver},
	{"compaction", "100 B records with random keys", compaction{}, inBytes, 2, cleaning},
}

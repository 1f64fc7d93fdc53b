package main

// A row is a load with the goal that Gregor is held to.
type row struct {
	name        string
	description string
	load        load
	unit        unit
	// goal is Gregor's work per CPU second over the fastest peer's, or zero for none.
	goal float64
	// replicas is also the number of brokers. With more than one, writes ask for acks=all.
	replicas int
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

// usualBatch is what a busy Java producer sends on its default batch.size.
var usualBatch = batchSpec{valueBytes: 100, maxBytes: 16 << 10}

var rows = []row{
	{"produce-100", "one 100 B record a request", produceLoad{batchSpec{valueBytes: 100}}, inRecords, 2, 1},
	{"produce-16k", "16 KB batches of 100 B records", produceLoad{usualBatch}, inRecords, 2, 1},
	{"produce-500k", "500 KB batches of 1 KB records", produceLoad{batchSpec{valueBytes: 1 << 10, maxBytes: 500 << 10}}, inBytes, 0.9, 1},
	{"fetch-16k", "16 KB a request", fetchLoad{usualBatch, 16 << 10}, inBytes, 2, 1},
	{"fetch-1m", "1 MB a request", fetchLoad{usualBatch, 1 << 20}, inBytes, 0.9, 1},
	// Only Gregor has these writes on disk when it answers.
	{"replicated-16k", "16 KB batches, acks=all, 3 replicas", produceLoad{usualBatch}, inRecords, 0, clusterSize},
}

package main

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"runtime"
	"slices"
	"strings"
	"text/tabwriter"
)

// A figure is one way to read a sample.
type figure func(sample) float64

func (s series) sorted(f figure) []float64 {
	values := make([]float64, len(s.samples))
	for i, sample := range s.samples {
		values[i] = f(sample)
	}
	slices.Sort(values)
	return values
}

func (s series) median(f figure) float64 { return median(s.sorted(f)) }

func median(values []float64) float64 {
	values = slices.Sorted(slices.Values(values))
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

// spread says how far the lowest and the highest run were from the median.
func (s series) spread(f figure) string {
	values, median := s.sorted(f), s.median(f)
	return fmt.Sprintf("-%.0f%% +%.0f%%", 100*(1-values[0]/median), 100*(values[len(values)-1]/median-1))
}

func (r result) peers() []series {
	return slices.DeleteFunc(slices.Clone(r.series[1:]), func(s series) bool { return s.aside })
}

// ratio returns Gregor's median over the best of the peers' medians, and that peer.
func (r result) ratio(f figure) (float64, string) {
	best := slices.MaxFunc(r.peers(), func(a, b series) int { return cmp.Compare(a.median(f), b.median(f)) })
	return r.series[0].median(f) / best.median(f), best.contender
}

func printProgress(w io.Writer, r row, contender, stage string, s sample) {
	fmt.Fprintf(w, "%-15s %-15s %-8s %10s per CPU second %10s per second, %.2f s, JIT %.1f%%\n", r.name, contender, stage,
		r.unit.format(s.perCPUSecond()), r.unit.format(s.perSecond()), s.elapsed.Seconds(), 100*s.jitShare())
}

func printSetup(w io.Writer, host machine, products []product, o options) {
	table := newTable(w)
	fmt.Fprintf(table, "\nMachine\t%s, %d cores, %s, %s\n", host.processor, runtime.NumCPU(), inBytes.format(float64(host.memoryBytes)), host.kernel)
	for _, p := range products {
		fmt.Fprintf(table, "%s\t%s\n", p.name(), p.build())
	}
	if len(o.rows) > 0 {
		fmt.Fprintf(table, "Load\t%d connections with %d in flight each, acks=1 unless replicated\n", o.shape.connections, o.shape.inFlight)
		fmt.Fprintf(table, "Runs\tmedians of %d, each ending after %v or %s stored\n", o.rounds, o.shape.duration, inBytes.format(float64(o.shape.maxBytes)))
	}
	if len(o.rows)+len(o.commands) > 0 {
		fmt.Fprintf(table, "Fixed work\t%d offsets to load or records for a tool, and as many keys in %s to compact; medians of %d\n",
			o.shape.records, inBytes.format(float64(o.shape.records)*logBytesPerKey), o.rounds)
	}
	if slices.ContainsFunc(o.rows, func(r row) bool { return r.setup.settings != nil }) {
		fmt.Fprintf(table, "Durability\tin groups, transactions and compaction Gregor has log.flush.on.ack=false, and %q its default\n", syncingGregor)
	}
	if len(o.drills) > 0 {
		fmt.Fprintf(table, "Drills\tmedians of %d, on %d brokers with a replica each of %d partitions, or %d in many-partitions\n", o.drillRounds, clusterSize, fewPartitions, o.shape.manyPartitions)
	}
	_ = table.Flush()
}

func printResults(w io.Writer, results []result) {
	if len(results) == 0 {
		return
	}
	table := newTable(w)
	fmt.Fprintln(table, "\nROW\tCONTENDER\tPER CPU SECOND\tSPREAD\tPER SECOND\tSPREAD\tRUN\tBROKER CORES\tGENERATOR CORES\tJIT")
	for _, r := range results {
		for _, s := range r.series {
			fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\t%.2f s\t%.2f\t%.2f\t%s\n", r.row.name, s.contender,
				r.row.unit.format(s.median(sample.perCPUSecond)), s.spread(sample.perCPUSecond),
				r.row.unit.format(s.median(sample.perSecond)), s.spread(sample.perSecond),
				s.median(sample.seconds), s.median(sample.brokerCores), s.median(sample.generatorCores), describeJIT(s.median(sample.jitShare)))
		}
	}
	if hasPeers := len(results[0].peers()) > 0; hasPeers {
		fmt.Fprintln(table, "\nROW\tLOAD\tPER SECOND\tPER CPU SECOND\tAGAINST\tGOAL\tRESULT")
		for _, r := range results {
			throughput, _ := r.ratio(sample.perSecond)
			efficiency, peer := r.ratio(sample.perCPUSecond)
			fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\n", r.row.name, r.row.description,
				formatRatio(throughput), formatRatio(efficiency), peer, verdict("%gx", r.row.goal, efficiency >= r.row.goal))
		}
	}
	_ = table.Flush()
}

func printDrills(w io.Writer, products []product, results []drillResult) {
	if len(results) == 0 {
		return
	}
	table := newTable(w)
	fmt.Fprint(table, "\nROW\tMEASURE\t")
	for _, p := range products {
		fmt.Fprintf(table, "%s\t", strings.ToUpper(p.name()))
	}
	fmt.Fprintln(table, "AT MOST\tRESULT")
	for _, r := range results {
		for i, g := range r.drill.gauges {
			fmt.Fprintf(table, "%s\t%s\t", r.drill.name, g.description)
			for _, readings := range r.readings {
				fmt.Fprintf(table, g.format+"\t", median(readings[i]))
			}
			fmt.Fprintln(table, verdict(g.format, g.limit, median(r.readings[0][i]) <= g.limit))
		}
	}
	_ = table.Flush()
}

func printCommands(w io.Writer, results []commandResult) {
	if len(results) == 0 {
		return
	}
	table := newTable(w)
	fmt.Fprintln(table, "\nROW\tFLAGS OF\tGREGOR\tSPREAD\tCPU\tKAFKA\tSPREAD\tCPU\tFASTER\tGOAL\tRESULT\tAT MOST\tRESULT")
	for _, r := range results {
		fmt.Fprintf(table, "%s\t%s\t", r.command.name, r.version)
		for _, s := range r.series {
			fmt.Fprintf(table, "%.0f ms\t%s\t%.0f ms\t", s.median(sample.millis), s.spread(sample.millis), s.median(sample.cpuMillis))
		}
		took, goal := r.series[0].median(sample.millis), r.command.goal
		if len(r.series) == 1 {
			fmt.Fprint(table, "-\t-\t-\t-\t-\t-\t")
		} else {
			faster := r.series[1].median(sample.millis) / took
			fmt.Fprintf(table, "%s\t%s\t", formatRatio(faster), verdict("%gx", goal.faster, faster >= goal.faster))
		}
		fmt.Fprintln(table, verdict("%g ms", goal.millis, took <= goal.millis))
	}
	_ = table.Flush()
}

// verdict fills the columns for a goal and its result.
func verdict(format string, goal float64, met bool) string {
	switch {
	case goal == 0:
		return "-\t-"
	case met:
		return fmt.Sprintf(format+"\tmet", goal)
	}
	return fmt.Sprintf(format+"\tMISSED", goal)
}

func newTable(w io.Writer) *tabwriter.Writer { return tabwriter.NewWriter(w, 0, 0, 2, ' ', 0) }

// describeJIT marks a figure that flatters Gregor because the peer was still compiling.
func describeJIT(share float64) string {
	text := fmt.Sprintf("%.1f%%", 100*share)
	if share >= settledJIT {
		text += " not settled"
	}
	return text
}

// formatRatio rounds down, so that a miss never reads as its goal.
func formatRatio(ratio float64) string { return fmt.Sprintf("%.2fx", math.Floor(ratio*100)/100) }

// format gives three digits and a decimal prefix.
func (u unit) format(value float64) string {
	prefixes := []string{"", "k", "M", "G", "T"}
	for value >= 999.5 && len(prefixes) > 1 {
		value, prefixes = value/1000, prefixes[1:]
	}
	return strings.Replace(fmt.Sprintf("%.3g %s%s", value, prefixes[0], u.symbol), "  ", " ", 1)
}

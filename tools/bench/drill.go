package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

const (
	// clusterSize is also the replication factor.
	clusterSize   = 3
	fewPartitions = 12
	// Idleness is measured for so many run lengths, after half as many for settling.
	idleRuns = 5
	// maxSpells bounds the run lengths that a measure of latency takes.
	maxSpells = 10
)

// A drill is something done once to a new cluster, with default session timeouts and nothing else running.
type drill struct {
	name   string
	gauges []gauge
	// run returns a reading for each gauge.
	run func(ctx context.Context, c *cluster, s shape) ([]float64, error)
}

// A gauge is one thing that a drill measures.
type gauge struct {
	description string
	format      string
	// limit is the most that Gregor may read, or zero for no goal.
	limit float64
}

const (
	inSeconds = "%.2f s"
	inMillis  = "%.2f ms"
)

var drills = []drill{
	{"failover-broker", []gauge{{"kill -9 of a broker, until all leaders answer", inSeconds, 1}}, failoverDrill(false)},
	{"failover-controller", []gauge{{"kill -9 of the controller, until all leaders answer", inSeconds, 1}}, failoverDrill(true)},
	{"many-partitions", []gauge{
		{"creation, until all leaders answer", inSeconds, 10},
		{"idle cost of all brokers, of one core", "%.1f%%", 3},
		{"median acks=all write to another topic, before", inMillis, 0},
		{"the same, after", inMillis, 0},
		// No change, within what two runs of the same thing differ by.
		{"after over before", "%.2fx", 1.2},
		{"SIGTERM, until the exit and all leaders answer", inSeconds, 2},
		{"kill -9 of the controller, until all leaders answer", inSeconds, 2},
	}, manyPartitionsDrill},
}

func failoverDrill(ofController bool) func(context.Context, *cluster, shape) ([]float64, error) {
	return func(ctx context.Context, c *cluster, _ shape) ([]float64, error) {
		t := topic{addr: c.addr(), name: "few", partitions: fewPartitions, replicas: clusterSize}
		if err := t.create(ctx); err != nil {
			return nil, err
		}
		_, took, err := c.timeLoss(ctx, t, ofController, (*process).kill)
		return []float64{took.Seconds()}, err
	}
}

func manyPartitionsDrill(ctx context.Context, c *cluster, s shape) ([]float64, error) {
	other := topic{addr: c.addr(), name: "other", partitions: 1, replicas: clusterSize}
	many := topic{addr: c.addr(), name: "many", partitions: s.manyPartitions, replicas: clusterSize}
	written := newLedgers(batchSpec{valueBytes: 100}, 1)
	if err := other.create(ctx); err != nil {
		return nil, err
	}
	before, err := c.medianWrite(ctx, other, written, s.duration)
	if err != nil {
		return nil, err
	}
	began := time.Now()
	if err := many.create(ctx); err != nil {
		return nil, err
	}
	creation := time.Since(began)
	idle, err := c.idleCores(ctx, idleRuns*s.duration)
	if err != nil {
		return nil, err
	}
	after, err := c.medianWrite(ctx, other, written, s.duration)
	if err != nil {
		return nil, err
	}
	stopped, shutdown, err := c.timeLoss(ctx, many, false, func(p *process) error { return p.terminate(ctx) })
	if err == nil {
		err = c.launch(stopped)
	}
	if err == nil {
		err = c.awaitServing(ctx)
	}
	if err != nil {
		return nil, err
	}
	_, failover, err := c.timeLoss(ctx, many, true, (*process).kill)
	return []float64{
		creation.Seconds(), 100 * idle, 1000 * before.Seconds(), 1000 * after.Seconds(), after.Seconds() / before.Seconds(),
		shutdown.Seconds(), failover.Seconds(),
	}, err
}

// timeLoss ends a broker once every replica is in sync, and times that until each partition has a leader that answers.
func (c *cluster) timeLoss(ctx context.Context, t topic, ofController bool, end func(*process) error) (victim int, took time.Duration, err error) {
	if err := await(ctx, t.checkInSync); err != nil {
		return 0, 0, err
	}
	controller, err := t.controllerAddr(ctx)
	if err != nil {
		return 0, 0, err
	}
	leaders, err := t.leaders(ctx)
	if err != nil {
		return 0, 0, err
	}
	victim = slices.IndexFunc(c.addrs, func(addr string) bool { return (addr == controller) == ofController && slices.Contains(leaders, addr) })
	if victim < 0 {
		return 0, 0, errors.New("the broker to end leads no partition")
	}
	t.addr = c.addrs[(victim+1)%c.size]
	began := time.Now()
	if err := end(c.brokers[victim]); err != nil {
		return 0, 0, err
	}
	err = t.awaitLeaders(ctx)
	return victim, time.Since(began), err
}

func (c *cluster) idleCores(ctx context.Context, window time.Duration) (float64, error) {
	rest := func(d time.Duration) {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
	}
	rest(window / 2)
	s, err := takeSample(c, inRecords, func() (tally, error) {
		rest(window)
		return tally{}, ctx.Err()
	})
	return s.brokerCores(), err
}

// medianWrite sends one request at a time to a topic of one partition, in spells.
// It measures the second, or a later one if the brokers are still compiling.
func (c *cluster) medianWrite(ctx context.Context, t topic, written []*ledger, spell time.Duration) (time.Duration, error) {
	writer, err := connect(ctx, t, written, func(l *ledger) exchange { return newProducer(t, l, unlimited) })
	if err != nil {
		return 0, err
	}
	defer writer.close()
	defer context.AfterFunc(ctx, writer.close)()
	if err := writer[0].conn.SetDeadline(time.Now().Add(maxSpells*spell + patience)); err != nil {
		return 0, err
	}
	for n := 1; ; n++ {
		var took []float64
		s, err := takeSample(c, inRecords, func() (done tally, err error) {
			for end := time.Now().Add(spell); err == nil && (took == nil || time.Now().Before(end)); {
				began := time.Now()
				done, err = writer[0].drive(1, newQuota(1))
				took = append(took, float64(time.Since(began)))
			}
			return done, err
		})
		if err != nil {
			return 0, err
		}
		if n == maxSpells || n > 1 && s.jitShare() < settledJIT {
			return time.Duration(median(took)), nil
		}
	}
}

// A drillResult has, for each product with Gregor first, each gauge's readings.
type drillResult struct {
	drill    drill
	readings [][][]float64
}

// runDrill takes the products in turn, round after round.
func (m *method) runDrill(ctx context.Context, d drill, f field) (drillResult, error) {
	result := drillResult{drill: d}
	for range f.products() {
		result.readings = append(result.readings, make([][]float64, len(d.gauges)))
	}
	for round := range m.drillRounds {
		for i, p := range f.products() {
			fmt.Fprintf(m.progress, "%s on %s, round %d\n", d.name, p.name(), round+1)
			var readings []float64
			c := f.cluster(p, clusterSize)
			err := c.start(ctx)
			if err == nil {
				readings, err = d.run(ctx, c, m.shape)
			}
			if err := errors.Join(err, c.stop()); err != nil {
				return result, fmt.Errorf("%s on %s: %w", d.name, p.name(), err)
			}
			for g, reading := range readings {
				result.readings[i][g] = append(result.readings[i][g], reading)
			}
		}
	}
	return result, nil
}

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"
)

// settledJIT is the share of a broker's CPU under which its compiler counts as done.
const settledJIT = 0.02

// A sample is the measured part of one run.
type sample struct {
	work    int64
	elapsed time.Duration
	// broker is, in the row of a command, the tool.
	broker usage
	// generator is this program's own CPU time.
	generator time.Duration
}

func (s sample) seconds() float64        { return s.elapsed.Seconds() }
func (s sample) millis() float64         { return 1000 * s.elapsed.Seconds() }
func (s sample) cpuMillis() float64      { return 1000 * s.broker.cpu.Seconds() }
func (s sample) perCPUSecond() float64   { return float64(s.work) / s.broker.cpu.Seconds() }
func (s sample) perSecond() float64      { return float64(s.work) / s.elapsed.Seconds() }
func (s sample) brokerCores() float64    { return s.broker.cpu.Seconds() / s.elapsed.Seconds() }
func (s sample) generatorCores() float64 { return s.generator.Seconds() / s.elapsed.Seconds() }
func (s sample) jitShare() float64       { return s.broker.jit.Seconds() / s.broker.cpu.Seconds() }

// A series is one contender's samples of one row.
type series struct {
	contender string
	// aside is set for figures that are shown and not compared.
	aside   bool
	samples []sample
}

// A result is a row's series: Gregor's, then the others'.
type result struct {
	row    row
	series []series
}

// A method runs rows so that no contender gains by its place in the order or by the state of the machine.
type method struct {
	shape       shape
	rounds      int
	drillRounds int
	warmUp      time.Duration
	scratch     string
	progress    io.Writer
}

// measureAll starts and stops the contenders, and returns the rows that were finished, even after an error.
func (m *method) measureAll(ctx context.Context, rows []row, contenders []contender) (results []result, err error) {
	for _, c := range contenders {
		defer func() { err = errors.Join(err, c.stop()) }()
		fmt.Fprintf(m.progress, "starting %s\n", c.name())
		if err := c.start(ctx); err != nil {
			return nil, fmt.Errorf("starting %s: %w", c.name(), err)
		}
	}
	for _, r := range rows {
		measured, err := m.measure(ctx, r, contenders)
		if err != nil {
			return results, err
		}
		results = append(results, result{row: r, series: measured})
	}
	return results, nil
}

func (m *method) measure(ctx context.Context, r row, contenders []contender) ([]series, error) {
	measured := make([]series, len(contenders))
	runners := make([]runner, len(contenders))
	pages := func(ctx context.Context, runBytes int64) error { return preparePages(ctx, m.scratch, runBytes) }
	for i, c := range contenders {
		var err error
		if runners[i], err = r.trial.prepare(ctx, venue{c, r, m.shape, pages}); err != nil {
			return nil, fmt.Errorf("preparing %s on %s: %w", r.name, c.name(), err)
		}
		measured[i] = series{contender: c.name(), aside: c.name() == syncingGregor}
		if err := m.warm(ctx, r, c, runners[i]); err != nil {
			return nil, err
		}
	}
	err := m.takeTurns(measured, func(i int, stage string) (sample, error) {
		return m.runOnce(ctx, r, contenders[i], runners[i], stage)
	})
	return measured, err
}

// takeTurns adds a sample to each series in every round, in rotating order.
func (m *method) takeTurns(measured []series, run func(i int, stage string) (sample, error)) error {
	for round := range m.rounds {
		for turn := range measured {
			i := (round + turn) % len(measured)
			s, err := run(i, fmt.Sprintf("round %d", round+1))
			if err != nil {
				return err
			}
			measured[i].samples = append(measured[i].samples, s)
		}
	}
	return nil
}

// warm repeats whole runs until two in a row leave the broker's compiler next to nothing to do.
func (m *method) warm(ctx context.Context, r row, c contender, run runner) error {
	for began, quiet := time.Now(), 0; quiet < 2 && time.Since(began) < m.warmUp; {
		s, err := m.runOnce(ctx, r, c, run, "warm-up")
		if err != nil {
			return err
		}
		if quiet++; s.jitShare() >= settledJIT {
			quiet = 0
		}
	}
	return nil
}

func (m *method) runOnce(ctx context.Context, r row, c contender, run runner, stage string) (s sample, err error) {
	err = run(ctx, func(work func() (tally, error)) (err error) {
		s, err = takeSample(c, r.unit, work)
		return err
	})
	if err != nil {
		return s, fmt.Errorf("%s on %s: %w", r.name, c.name(), err)
	}
	printProgress(m.progress, r, c.name(), stage, s)
	return s, nil
}

func takeSample(c contender, u unit, work func() (tally, error)) (sample, error) {
	before, err := readClocks(c)
	if err != nil {
		return sample{}, err
	}
	began := time.Now()
	done, err := work()
	elapsed := time.Since(began)
	if err != nil {
		return sample{}, err
	}
	after, err := readClocks(c)
	return sample{
		work:      u.of(done),
		elapsed:   elapsed,
		broker:    usage{cpu: after.broker.cpu - before.broker.cpu, jit: after.broker.jit - before.broker.jit},
		generator: after.generator - before.generator,
	}, err
}

// readClocks returns a sample of the CPU times since each process began.
func readClocks(c contender) (s sample, err error) {
	if s.broker, err = c.usage(); err != nil {
		return s, err
	}
	s.generator, err = processCPU(os.Getpid())
	return s, err
}

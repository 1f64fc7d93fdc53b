package main

import (
	"context"
	"slices"
	"testing"
	"time"

	"gregor/broker/brokertest"
)

// inProcess is a contender that a test can start.
type inProcess struct {
	contender
	cluster *brokertest.Cluster
}

func startSetup(t *testing.T, s *setup) inProcess {
	t.Helper()
	fewer := map[string]string{"offsets.topic.num.partitions": "2", "transaction.state.log.num.partitions": "2"}
	return inProcess{cluster: brokertest.Start(t, brokertest.Options{Brokers: s.brokers, Settings: merge(fewer, s.settings, pageCacheOnly)})}
}

func (c inProcess) addr() string                       { return c.cluster.Addrs()[0] }
func (c inProcess) zooKeeperAddr() string              { return c.cluster.ZooKeeper() }
func (c inProcess) dataDir(broker int) string          { return c.cluster.LogDirs(int32(broker))[0] }
func (inProcess) discard(context.Context, topic) error { return nil }

func (c inProcess) createTopic(t *testing.T) topic {
	t.Helper()
	topic := onePartition(c, "bench")
	if err := topic.create(t.Context()); err != nil {
		t.Fatal(err)
	}
	return topic
}

func TestGroupTransactionAndCompactionRowsRunAgainAndAgain(t *testing.T) {
	t.Parallel()
	s := shape{connections: 2, inFlight: 2, duration: 50 * time.Millisecond, maxBytes: 5 << 20, records: 500}
	for _, r := range rows {
		if r.setup.settings == nil {
			continue
		}
		t.Run(r.name, func(t *testing.T) {
			t.Parallel()
			noPages := func(context.Context, int64) error { return nil }
			run, err := r.trial.prepare(t.Context(), venue{startSetup(t, r.setup), r, s, noPages})
			if err != nil {
				t.Fatal(err)
			}
			for range 2 {
				var done tally
				err := run(t.Context(), func(work func() (tally, error)) (err error) {
					done, err = work()
					return err
				})
				if err != nil || r.unit.of(done) == 0 {
					t.Fatalf("counted %v: %v", done, err)
				}
			}
		})
	}
}

func TestOffsetsThatDifferFromThoseCommittedAreNoticed(t *testing.T) {
	t.Parallel()
	topic := startSetup(t, coordinating).createTopic(t)
	committed := position{group: "billing", topic: topic.name, partitions: 1, first: 7}
	coordinator, err := awaitGroup(t.Context(), topic.addr, committed.group)
	if err == nil {
		err = commitAll(t.Context(), coordinator, committed)
	}
	if err != nil {
		t.Fatal(err)
	}
	later, wider := committed, committed
	later.first++
	wider.partitions++
	wantError(t, checkPositions(t.Context(), coordinator, committed, later), "offset 7 for partition 0 in place of 8")
	wantError(t, checkPositions(t.Context(), coordinator, wider), errWrongPartitions.Error())
}

func TestATransactionWithTheWrongOutcomeIsNoticed(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		change func(*transactor)
		want   string
	}{
		"an abort that commits": {func(p *transactor) { p.abort = p.commit }, "not the next committed record"},
		"a commit that aborts":  {func(p *transactor) { p.commit = p.abort }, "missing from number 0 on"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			topic := startSetup(t, coordinating).createTopic(t)
			p, err := newTransactor(t.Context(), topic, 0)
			if err != nil {
				t.Fatal(err)
			}
			c.change(p)
			var pipelines client
			if err := pipelines.add(t.Context(), topic.addr, p); err != nil {
				t.Fatal(err)
			}
			defer pipelines.close()
			for p.ended < 3 {
				if _, err := pipelines.drive(t.Context(), 1, newQuota(1), patience); err != nil {
					t.Fatal(err)
				}
			}
			wantError(t, checkTransactions(t.Context(), topic, []*transactor{p}), c.want)
		})
	}
}

func TestALogThatIsNotCompactedIsNoticed(t *testing.T) {
	t.Parallel()
	topic, h := startSetup(t, alone).createTopic(t), newHistory(100)
	if err := topic.feed(t.Context(), 0, h.end+1, updatesPerBatch, h.update); err != nil {
		t.Fatal(err)
	}
	wantError(t, h.checkCompacted(t.Context(), topic), "superseded record survived")
}

func TestALostKeyIsNoticed(t *testing.T) {
	t.Parallel()
	topic, h := startSetup(t, alone).createTopic(t), newHistory(100)
	h.end = 0
	if err := topic.feed(t.Context(), 0, 1, 1, h.update); err != nil {
		t.Fatal(err)
	}
	h.last[0] = 5
	wantError(t, h.checkCompacted(t.Context(), topic), "lost the last value of 1 keys")
}

func TestRowsAreChosenByNameOrByThePartBeforeADash(t *testing.T) {
	o, err := parseOptions([]string{"-rows", "group,bulk-mirror,command-topics"})
	if err != nil {
		t.Fatal(err)
	}
	got := []string{join(o.rows, func(r row) string { return r.name }), join(o.commands, func(c command) string { return c.name })}
	if want := []string{"group-commits,group-rebalance,group-load", "command-topics-list,command-topics-describe,bulk-mirror"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	_, err = parseOptions([]string{"-rows", "comm"})
	wantError(t, err, `-rows has no "comm"`)
}

package main

import (
	"strings"
	"testing"
	"time"

	"gregor/tools/apache"
)

// seriesOf returns runs that each took one CPU second.
func seriesOf(contender string, elapsed time.Duration, work ...int64) series {
	s := series{contender: contender}
	for _, w := range work {
		s.samples = append(s.samples, sample{work: w, elapsed: elapsed, broker: usage{cpu: time.Second}})
	}
	return s
}

func TestEachRowIsJudgedByMedianAgainstItsFasterPeer(t *testing.T) {
	var out strings.Builder
	printResults(&out, []result{
		{row{name: "small", description: "tiny", unit: inRecords, goal: 2}, []series{
			seriesOf("Gregor", time.Second, 9000, 1000, 4000),
			seriesOf("New", time.Second, 1000, 9000, 1000),
			seriesOf("Old", 4*time.Second, 1000, 3000),
		}},
		{row{name: "large", description: "huge", unit: inBytes, goal: 0.9}, []series{
			seriesOf("Gregor", time.Second, 899_900_000),
			seriesOf("New", time.Second, 999_999_999),
			seriesOf("Old", time.Second, 500_000_000),
		}},
	})
	got := strings.Join(strings.Fields(out.String()), " ")
	for _, want := range []string{
		"small Gregor 4 krec -75% +125%",
		"large New 1 GB",
		"small tiny 4.00x 2.00x Old 2x met",
		"large huge 0.89x 0.89x New 0.9x MISSED",
	} {
		if !strings.Contains(got, want) {
			t.Errorf("no %q in%s", want, out.String())
		}
	}
}

func TestADrillIsJudgedByGregorsMedianAlone(t *testing.T) {
	var out strings.Builder
	printDrills(&out, []product{&gregor{}, &kafka{release: apache.Releases[0]}}, []drillResult{{
		drill{name: "crash", gauges: []gauge{{"quick", inSeconds, 1}, {"slow", inSeconds, 2}, {"free", inMillis, 0}}},
		[][][]float64{{{5, 0.5, 0.1}, {2.5}, {1}}, {{7}, {1}, {2}}},
	}})
	got := strings.Join(strings.Fields(out.String()), " ")
	if want := "crash quick 0.50 s 7.00 s 1.00 s met crash slow 2.50 s 1.00 s 2.00 s MISSED crash free 1.00 ms 2.00 ms - -"; !strings.HasSuffix(got, want) {
		t.Errorf("got%s", out.String())
	}
}

func TestGregorOnItsDefaultDurabilityIsShownAndIsNoPeer(t *testing.T) {
	syncing := seriesOf(syncingGregor, time.Second, 5000)
	syncing.aside = true
	var out strings.Builder
	printResults(&out, []result{{row{name: "commits", description: "one", unit: counting("commits"), goal: 2},
		[]series{seriesOf("Gregor", time.Second, 6000), seriesOf("New", time.Second, 2000), syncing}}})
	got := strings.Join(strings.Fields(out.String()), " ")
	if !strings.Contains(got, "Gregor, syncing 5 k commits") || !strings.HasSuffix(got, "commits one 3.00x 3.00x New 2x met") {
		t.Errorf("got%s", out.String())
	}
}

func TestACommandIsJudgedOnEachOfItsGoals(t *testing.T) {
	taking := func(millis time.Duration) series { return seriesOf("", millis*time.Millisecond, 0) }
	var out strings.Builder
	printCommands(&out, []commandResult{
		{command{name: "slow", goal: instant}, "new", []series{taking(60), taking(900)}},
		{command{name: "close", goal: instant}, "old", []series{taking(40), taking(200)}},
		{command{name: "alone", goal: twice}, "new", []series{taking(70)}},
	})
	got := strings.Join(strings.Fields(out.String()), " ")
	for _, want := range []string{"15.00x 10x met 50 ms MISSED close", "5.00x 10x MISSED 50 ms met alone", "70 ms -0% +0% 1000 ms - - - - - - - -"} {
		if !strings.Contains(got, want) {
			t.Errorf("no %q in%s", want, out.String())
		}
	}
}

package perf

import (
	"testing"
	"time"
)

var noon = time.Date(2020, 3, 4, 12, 5, 6, 7e6, time.UTC)

func equal(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func TestTheProducersFigures(t *testing.T) {
	a := newAcknowledgements(noon)
	for ms := range int32(1000) {
		if ms == 100 {
			equal(t, a.closeWindow(noon.Add(time.Second)), "100 records sent, 100.0 records/sec (6.25 MB/sec), 49.5 ms avg latency, 99.0 max latency.\n")
		}
		a.add(64<<10, millis(ms))
	}
	end := noon.Add(4 * time.Second)
	equal(t, a.closeWindow(end), "900 records sent, 300.0 records/sec (18.75 MB/sec), 549.5 ms avg latency, 999.0 max latency.\n")
	equal(t, a.summary(end), "1000 records sent, 250.000000 records/sec (15.62 MB/sec), 499.50 ms avg latency, 999.00 ms max latency, 500 ms 50th, 950 ms 95th, 990 ms 99th, 999 ms 99.9th.\n")
}

func TestTheConsumersFigures(t *testing.T) {
	format, err := parseDateFormat("yyyy-MM-dd'T'HH:mm:ss:SSS")
	if err != nil {
		t.Fatal(err)
	}
	read := func(withRebalance bool) *consumption {
		c := &consumption{formatTime: format, withRebalance: withRebalance, start: noon}
		c.joined(noon.Add(3 * time.Second))
		c.add(tally{1000, 8 << 20}, noon.Add(4*time.Second))
		return c
	}
	equal(t, read(false).summary(), "2020-03-04T12:05:09:007, 2020-03-04T12:05:10:007, 8.0000, 8.0000, 1000, 1000.0000\n")
	c := read(true)
	equal(t, c.summary(), "2020-03-04T12:05:06:007, 2020-03-04T12:05:10:007, 8.0000, 2.0000, 1000, 250.0000, 3000, 1000, 8.0000, 1000.0000\n")
	c.interval(noon.Add(5 * time.Second))
	c.add(tally{10, 1 << 20}, noon.Add(6*time.Second))
	equal(t, c.interval(noon.Add(7*time.Second)), "2020-03-04T12:05:13:007, 0, 9.0000, 0.5000, 1010, 5.0000, 0, 2000, 0.5000, 5.0000\n")
}

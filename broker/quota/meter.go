package quota

import (
	"slices"
	"time"

	"gregor/conf"
)

// rule is what a meter holds its clients to.
type rule struct {
	*conf.Quotas
	perSecond float64
	longest   time.Duration
}

// burst is how many seconds' worth of its quota a client may use at once.
func burst(q *conf.Quotas) time.Duration { return time.Duration(q.Windows-1) * q.WindowSize }

// memory is how long a sample counts.
func memory(q *conf.Quotas) time.Duration { return time.Duration(q.Windows) * q.WindowSize }

// timeFor returns how long the quota takes to allow an amount, up to where the longest throttle follows anyway.
func (r rule) timeFor(amount float64) time.Duration {
	return time.Duration(min(amount/r.perSecond, (memory(r.Quotas)+r.longest).Seconds()) * float64(time.Second))
}

// meter measures a rate as Kafka does, in samples of one window each.
//
// Samples alone forget a burst before the throttle for it has passed, which lets large
// batches and many connections run at several times their quota. So it also keeps the debt.
type meter struct {
	samples []sample // oldest first
	// paidAt is when the quota will have allowed all that was used, at perSecond.
	paidAt    time.Time
	perSecond float64
}

type sample struct {
	start  time.Time
	amount float64
}

// charge records an amount, and returns the wait that brings the rate back to the quota.
func (m *meter) charge(now time.Time, amount float64, r rule) time.Duration {
	throttle := max(m.overRate(now, amount, r), m.overDebt(now, amount, r))
	return min(max(throttle, 0), r.longest).Round(time.Millisecond)
}

func (m *meter) overRate(now time.Time, amount float64, r rule) time.Duration {
	m.samples = slices.DeleteFunc(m.samples, func(s sample) bool { return now.Sub(s.start) >= memory(r.Quotas) })
	if n := len(m.samples); n == 0 || now.Sub(m.samples[n-1].start) >= r.WindowSize {
		m.samples = append(m.samples, sample{start: now})
	}
	m.samples[len(m.samples)-1].amount += amount
	total := 0.0
	for _, s := range m.samples {
		total += s.amount
	}
	// Windows from before the first sample count as empty.
	measured := burst(r.Quotas) + now.Sub(m.samples[0].start)%r.WindowSize
	return r.timeFor(total) - measured
}

func (m *meter) overDebt(now time.Time, amount float64, r rule) time.Duration {
	debt := max(m.paidAt.Sub(now), 0)
	if m.perSecond != r.perSecond {
		debt = 0 // an operator who changes a quota means it to apply now
	}
	debt = min(debt+r.timeFor(amount), memory(r.Quotas)+r.longest)
	m.paidAt, m.perSecond = now.Add(debt), r.perSecond
	return debt - memory(r.Quotas)
}

// isSettled reports whether a new meter would do as well.
func (m *meter) isSettled(now time.Time, q *conf.Quotas) bool {
	return !now.Before(m.paidAt) && now.Sub(m.samples[len(m.samples)-1].start) >= memory(q)
}

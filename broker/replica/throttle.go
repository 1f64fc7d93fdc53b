package replica

import (
	"sync"
	"time"
)

// maxThrottlePause bounds how long a change of rate takes to be noticed.
const maxThrottlePause = 500 * time.Millisecond

// throttle holds a flow to a rate on average. Bytes are paid for after they
// have gone, since a batch cannot be split, and nothing goes while in debt.
type throttle struct {
	mu   sync.Mutex
	rate float64 // bytes a second; zero is no limit
	debt float64 // bytes
	at   time.Time
}

func (t *throttle) setRate(bytesPerSecond int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.repay()
	t.rate = float64(bytesPerSecond)
}

func (t *throttle) repay() {
	now := time.Now()
	if t.debt = max(0, t.debt-t.rate*now.Sub(t.at).Seconds()); t.rate == 0 {
		t.debt = 0
	}
	t.at = now
}

// allow returns how many of these bytes may go now, or else when to ask again.
func (t *throttle) allow(bytes int) (allowed int, pause time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch t.repay(); {
	case t.rate == 0:
		return bytes, 0
	case t.debt > 0:
		return 0, time.Duration(min(t.debt/t.rate, maxThrottlePause.Seconds())*float64(time.Second)) + time.Millisecond
	}
	return int(min(float64(bytes), t.rate)), 0
}

func (t *throttle) record(bytes int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.repay()
	t.debt += float64(bytes)
}

package coordinator

import (
	"sync"
	"time"

	"github.com/sirupsen/logrus"
	"golang.org/x/time/rate"
)

// Budget bounds the memory of a coordinator's groups or transactional ids, over all its shards.
// It refuses only requests that would add to it: what a log holds is always loaded.
type Budget struct {
	setting string
	limit   int64

	mu   sync.Mutex
	used int64
	// overdraft is how far loads have raised the limit. It shrinks as memory is freed.
	overdraft int64

	logger  logrus.FieldLogger
	warning rate.Sometimes
}

// NewBudget returns the budget that a setting gives. Zero is no limit.
func NewBudget(setting string, limit int64, logger logrus.FieldLogger) *Budget {
	return &Budget{setting: setting, limit: limit, logger: logger, warning: rate.Sometimes{Interval: 10 * time.Second}}
}

// Share is what a budget counts for one group or id.
type Share struct{ held, loaded int }

// Load counts a holder that was read from a log. What a takeover or a
// failover brings leaves those who are there up to a quarter of the limit to grow in.
func (b *Budget) Load(share *Share, size int) {
	share.loaded = size
	b.move(share, size, size)
}

// Charge changes what is counted for one holder.
func (b *Budget) Charge(share *Share, size int) {
	if size != share.held {
		b.move(share, size, 0)
	}
}

func (b *Budget) move(share *Share, size, credit int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.used, share.held = b.used+int64(size-share.held), size
	b.overdraft = max(0, min(b.overdraft+int64(credit), b.used+b.limit/4-b.limit))
}

// Allows reports whether a holder may grow to size. So that a flood leaves room for those who
// were there before it, the last quarter is closed to new holders, and none may take more than it leaves.
func (b *Budget) Allows(holder string, share Share, size int) bool {
	if size <= share.held || b.limit == 0 {
		return true
	}
	b.mu.Lock()
	used, left := b.used, b.limit+b.overdraft-b.used-int64(size-share.held)
	b.mu.Unlock()
	if int64(max(0, size-share.loaded)) <= left && (share.held > 0 || left >= b.limit/4) {
		return true
	}
	// The answers to these requests have no place for a reason.
	b.warning.Do(func() {
		b.logger.Warnf("Refused to let %.200q grow from %d to %d bytes, with %d of %s=%d in use", holder, share.held, size, used, b.setting, b.limit)
	})
	return false
}

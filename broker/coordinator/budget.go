package coordinator

import (
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"
	"golang.org/x/time/rate"
)

// Budget bounds the memory of a coordinator's groups or transactional ids, over all its shards.
// It refuses only requests that would add to it: what a log holds is always loaded.
type Budget struct {
	setting string
	limit   int64
	used    atomic.Int64

	logger  logrus.FieldLogger
	warning rate.Sometimes
}

// NewBudget returns the budget that a setting gives. Zero is no limit.
func NewBudget(setting string, limit int64, logger logrus.FieldLogger) *Budget {
	return &Budget{setting: setting, limit: limit, logger: logger, warning: rate.Sometimes{Interval: 10 * time.Second}}
}

// Charge moves what is counted for one holder from *held to size.
func (b *Budget) Charge(held *int, size int) {
	if size != *held {
		b.used.Add(int64(size - *held))
		*held = size
	}
}

// Allows reports whether a holder may go from held to size. So that a flood leaves room for those who
// were there before it, the last quarter is closed to new holders, and none may take more than it leaves.
func (b *Budget) Allows(holder string, held, size int) bool {
	if size <= held || b.limit == 0 {
		return true
	}
	left := b.limit - b.used.Load() - int64(size-held)
	if int64(size) <= left && (held > 0 || left >= b.limit/4) {
		return true
	}
	// The answers to these requests have no place for a reason.
	b.warning.Do(func() {
		b.logger.Warnf("Refused to let %.200q grow from %d to %d bytes, with %d of %s=%d in use", holder, held, size, b.used.Load(), b.setting, b.limit)
	})
	return false
}

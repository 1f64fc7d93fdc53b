package quota

import (
	"context"
	"math"
	"time"

	"gregor/conf"
)

// longestThrottle bounds a wait for bytes. It is when Kafka would close the connection as idle.
const longestThrottle = 10 * time.Minute

// Account is the quotas of one connection, for its goroutine alone. It is ready for use after Identify.
type Account struct {
	manager        *Manager
	table          *table
	user, clientID string

	limits conf.ClientQuota
	keys   [conf.QuotaKinds]meterKey
}

// Identify says who sends the next request, and reports whether that client has a quota.
func (a *Account) Identify(m *Manager, user string, clientID []byte) bool {
	if a.table != m.table.Load() || a.user != user || a.clientID != string(clientID) {
		a.manager, a.user, a.clientID = m, user, string(clientID)
		a.refresh()
	}
	return a.limits != conf.ClientQuota{}
}

func (a *Account) refresh() {
	a.table = a.manager.table.Load()
	for kind := range conf.QuotaKinds {
		a.limits[kind], a.keys[kind] = a.manager.find(a.table, kind, a.user, a.clientID)
	}
}

// Has reports whether the client has a quota of this kind.
func (a *Account) Has(kind conf.QuotaKind) bool { return a.limits[kind] > 0 }

// ChargeBytes records bytes that were produced or fetched, and returns how long the client must now wait.
func (a *Account) ChargeBytes(kind conf.QuotaKind, bytes int) time.Duration {
	return a.charge(kind, float64(bytes), longestThrottle)
}

// ChargeTime is ChargeBytes for time spent on requests. As in Kafka the wait is at
// most one window, since the time may have gone to a pause that was the broker's own.
func (a *Account) ChargeTime(spent time.Duration) time.Duration {
	return a.charge(conf.RequestQuota, 100*spent.Seconds(), a.manager.settings.WindowSize)
}

func (a *Account) charge(kind conf.QuotaKind, amount float64, longest time.Duration) time.Duration {
	if !a.Has(kind) {
		return 0
	}
	return a.manager.meters.charge(a.keys[kind], amount, rule{&a.manager.settings, a.limits[kind], longest})
}

// MaxFetchBytes returns the most that one fetch can take without being throttled.
func (a *Account) MaxFetchBytes() int {
	if !a.Has(conf.FetchQuota) {
		return math.MaxInt32
	}
	return int(min(a.limits[conf.FetchQuota]*burst(&a.manager.settings).Seconds(), math.MaxInt32))
}

// Wait returns nil when a throttle has passed or the client's quota has changed, or else ctx's error.
func (a *Account) Wait(ctx context.Context, throttle time.Duration) error {
	timer := time.NewTimer(throttle)
	defer timer.Stop()
	for limits := a.limits; a.limits == limits; a.refresh() {
		select {
		case <-a.table.replaced:
		case <-timer.C:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

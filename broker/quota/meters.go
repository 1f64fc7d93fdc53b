package quota

import (
	"container/list"
	"sync"
	"time"
)

const (
	// maxMeters bounds what clients that invent their ids can make the broker hold.
	// Past it the meter that was used longest ago is forgotten, which slows nobody.
	maxMeters = 50_000
	// maxExpiries is how many settled meters one charge removes, so that none takes long.
	maxExpiries = 8
)

// meters holds those that are in use.
type meters struct {
	mu    sync.Mutex
	byKey map[meterKey]*list.Element
	byUse list.List // of *keyedMeter, latest first
}

type keyedMeter struct {
	key meterKey
	meter
}

func (ms *meters) charge(key meterKey, amount float64, r rule) time.Duration {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	now := time.Now()
	throttle := ms.use(key).charge(now, amount, r)
	for range maxExpiries {
		oldest := ms.byUse.Back()
		m := oldest.Value.(*keyedMeter)
		if len(ms.byKey) <= maxMeters && !m.isSettled(now, r.Quotas) {
			break
		}
		ms.byUse.Remove(oldest)
		delete(ms.byKey, m.key)
	}
	return throttle
}

func (ms *meters) use(key meterKey) *meter {
	element := ms.byKey[key]
	if element == nil {
		if ms.byKey == nil {
			ms.byKey = map[meterKey]*list.Element{}
		}
		element = ms.byUse.PushFront(&keyedMeter{key: key})
		ms.byKey[key] = element
	}
	ms.byUse.MoveToFront(element)
	return &element.Value.(*keyedMeter).meter
}

func (ms *meters) clear() {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	ms.byKey = nil
	ms.byUse.Init()
}

package quota

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"gregor/conf"
	"gregor/zkclient"
)

type quotas = map[zkclient.ClientEntity]conf.ClientQuota

var (
	kafkasWindows = conf.Quotas{Windows: 11, WindowSize: time.Second}
	everyClientID = zkclient.ClientEntity{ClientID: zkclient.DefaultName}
)

func managerWith(quota conf.ClientQuota) *Manager {
	m := NewManager(kafkasWindows)
	m.Set(quotas{everyClientID: quota})
	return m
}

func open(m *Manager, user, clientID string) *Account {
	a := new(Account)
	a.Identify(m, user, []byte(clientID))
	return a
}

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func TestPrecedenceAndSharing(t *testing.T) {
	alice, app, anyone := zkclient.EntityName{Name: "alice"}, zkclient.EntityName{Name: "app"}, zkclient.DefaultName
	levels := []struct {
		entity                      zkclient.ClientEntity
		withOtherUser, withOtherApp bool
	}{
		{zkclient.ClientEntity{User: alice, ClientID: app}, false, false},
		{zkclient.ClientEntity{User: alice, ClientID: anyone}, false, false},
		{zkclient.ClientEntity{User: alice}, false, true},
		{zkclient.ClientEntity{User: anyone, ClientID: app}, false, false},
		{zkclient.ClientEntity{User: anyone, ClientID: anyone}, false, false},
		{zkclient.ClientEntity{User: anyone}, false, true},
		{zkclient.ClientEntity{ClientID: app}, true, false},
		{zkclient.ClientEntity{ClientID: anyone}, true, false},
		{zkclient.ClientEntity{}, true, false}, // quota.producer.default
	}
	for first, level := range levels {
		settings, stored := kafkasWindows, quotas{}
		settings.Default[conf.ProduceQuota] = float64(len(levels))
		for i := first; i < len(levels)-1; i++ {
			stored[levels[i].entity] = conf.ClientQuota{conf.ProduceQuota: float64(i + 1)}
		}
		m := NewManager(settings)
		m.Set(stored)
		a := open(m, "alice", "app")
		expect(t, fmt.Sprint("limits at level ", first+1), a.limits, conf.ClientQuota{conf.ProduceQuota: float64(first + 1)})
		a.ChargeBytes(conf.ProduceQuota, 1<<20)
		shares := func(user, clientID string) bool { return open(m, user, clientID).ChargeBytes(conf.ProduceQuota, 0) > 0 }
		expect(t, fmt.Sprint("who shares at level ", first+1),
			[3]bool{shares("alice", "app"), shares("bob", "app"), shares("alice", "other")}, [3]bool{true, level.withOtherUser, level.withOtherApp})
	}
}

func TestEachKindFindsItsOwnLevel(t *testing.T) {
	m := NewManager(kafkasWindows)
	expect(t, "enforced without quotas", m.Enforced(), false)
	m.Set(quotas{zkclient.UserEntity("alice"): {conf.FetchQuota: 1}, everyClientID: {conf.FetchQuota: 2, conf.RequestQuota: 3}})
	expect(t, "alice", open(m, "alice", "app").limits, conf.ClientQuota{conf.FetchQuota: 1, conf.RequestQuota: 3})
	expect(t, "no client id", open(m, "bob", "").limits, conf.ClientQuota{conf.FetchQuota: 2, conf.RequestQuota: 3})
	m.Set(quotas{zkclient.UserEntity("alice"): {}})
	expect(t, "enforced for a user with only a password", m.Enforced(), false)
}

func TestThrottleTimesAreKafkas(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := open(managerWith(conf.ClientQuota{1000, 2000, 10}), "alice", "app")
		expect(t, "a burst of ten seconds' worth", a.ChargeBytes(conf.ProduceQuota, 10_000), 0)
		expect(t, "past it", a.ChargeBytes(conf.ProduceQuota, 500), 500*time.Millisecond)
		expect(t, "a fetch, which has its own meter", a.ChargeBytes(conf.FetchQuota, a.MaxFetchBytes()), 0)
		expect(t, "past that", a.ChargeBytes(conf.FetchQuota, 2), time.Millisecond)
		time.Sleep(2300 * time.Millisecond)
		expect(t, "0.3 s into a later window", a.ChargeBytes(conf.ProduceQuota, 1000), 1200*time.Millisecond)
		time.Sleep(8700 * time.Millisecond)
		expect(t, "once the first window has gone", a.ChargeBytes(conf.ProduceQuota, 9700), 0)
		expect(t, "the longest", a.ChargeBytes(conf.ProduceQuota, math.MaxInt32), longestThrottle)

		expect(t, "10% of ten seconds", a.ChargeTime(time.Second), 0)
		expect(t, "past it", a.ChargeTime(20*time.Millisecond), 200*time.Millisecond)
		expect(t, "at most a window", a.ChargeTime(time.Hour), time.Second)
	})
}

func TestGreedyClientsGetTheirQuotaAndNoMore(t *testing.T) {
	const limit, duration = 10_000, time.Hour
	for _, connections := range []int{1, 10} {
		for _, batch := range []int{limit / 10, limit, 11 * limit, 30 * limit} {
			synctest.Test(t, func(t *testing.T) {
				m, end := managerWith(conf.ClientQuota{conf.ProduceQuota: limit}), time.Now().Add(duration)
				var sent atomic.Int64
				var clients sync.WaitGroup
				for range connections {
					clients.Go(func() {
						for a := open(m, "alice", "app"); time.Now().Before(end); sent.Add(int64(batch)) {
							time.Sleep(time.Millisecond + a.ChargeBytes(conf.ProduceQuota, batch))
						}
					})
				}
				clients.Wait()
				// Each connection has waited for its last batch too.
				if share := float64(sent.Load()) / limit / (duration + time.Since(end)).Seconds(); share < 0.9 || share > 1.01 {
					t.Errorf("%d connections with batches of %d got %.3f of the quota", connections, batch, share)
				}
			})
		}
	}
}

func TestAWaitEndsOnlyWhenItsOwnQuotaChanges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow := conf.ClientQuota{conf.ProduceQuota: 1000}
		m, began := managerWith(slow), time.Now()
		a := open(m, "alice", "app")
		time.AfterFunc(time.Second, func() { m.Set(quotas{everyClientID: slow, zkclient.UserEntity("bob"): slow}) })
		time.AfterFunc(2*time.Second, func() { m.Set(quotas{everyClientID: {conf.ProduceQuota: 1e6}}) })
		expect(t, "error", a.Wait(t.Context(), a.ChargeBytes(conf.ProduceQuota, 100_000)), nil)
		expect(t, "wait", time.Since(began), 2*time.Second)
		expect(t, "throttle under the new quota", a.ChargeBytes(conf.ProduceQuota, 100_000), 0)

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		expect(t, "error", a.Wait(ctx, time.Minute), context.DeadlineExceeded)
	})
}

func TestInventedClientIDsAreBoundedAndExpire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := managerWith(conf.ClientQuota{conf.ProduceQuota: 1000})
		debtor, inventor := open(m, "bob", "debtor"), new(Account)
		debtor.ChargeBytes(conf.ProduceQuota, 500_000)
		for i := range maxMeters + 1000 {
			inventor.Identify(m, "mallory", []byte(strconv.Itoa(i)))
			if inventor.ChargeBytes(conf.ProduceQuota, 9000) > 0 {
				t.Fatalf("client id %d was throttled for another's bytes", i)
			}
			if i%1000 == 0 {
				debtor.ChargeBytes(conf.ProduceQuota, 0)
			}
		}
		expect(t, "meters", len(m.meters.byKey), maxMeters)
		time.Sleep(11 * time.Second)
		for range maxMeters / maxExpiries {
			debtor.ChargeBytes(conf.ProduceQuota, 0)
		}
		expect(t, "meters later", len(m.meters.byKey), 1)
		expect(t, "the debt that is left", debtor.ChargeBytes(conf.ProduceQuota, 0), (500-11-11)*time.Second)
	})
}

func TestAKnownClientIsChargedWithoutAllocating(t *testing.T) {
	m, clientID := managerWith(conf.ClientQuota{1e9, 1e9, 100}), slices.Repeat([]byte("x"), 100)
	var a Account
	expect(t, "allocations", testing.AllocsPerRun(1000, func() {
		a.Identify(m, "alice", clientID)
		a.ChargeBytes(conf.ProduceQuota, 100)
		a.ChargeTime(time.Microsecond)
	}), 0)
}

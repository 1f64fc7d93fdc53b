// Package quota measures what clients use of a broker, and says how long each
// must wait to keep to its quota. Package api does the waiting.
//
// A Manager holds the quotas and the meters. Each connection has an Account,
// which finds the quota of its user and client id, and the meter that it shares with others.
package quota

import (
	"hash/maphash"
	"maps"
	"sync/atomic"

	"gregor/conf"
	"gregor/zkclient"
)

// Manager is a broker's quotas.
type Manager struct {
	settings conf.Quotas
	seed     maphash.Seed
	table    atomic.Pointer[table]
	meters   meters
}

// table is the quotas from one change to the next.
type table struct {
	byEntity map[zkclient.ClientEntity]conf.ClientQuota
	enforced bool
	replaced chan struct{}
}

// NewManager returns a Manager that has only the settings' default quota.
func NewManager(settings conf.Quotas) *Manager {
	m := &Manager{settings: settings, seed: maphash.MakeSeed()}
	m.Set(nil)
	return m
}

// Set replaces all quotas.
func (m *Manager) Set(quotas map[zkclient.ClientEntity]conf.ClientQuota) {
	next := &table{byEntity: maps.Clone(quotas), replaced: make(chan struct{})}
	maps.DeleteFunc(next.byEntity, func(_ zkclient.ClientEntity, quota conf.ClientQuota) bool { return quota == conf.ClientQuota{} })
	if next.enforced = len(next.byEntity) > 0 || m.settings.Default != (conf.ClientQuota{}); !next.enforced {
		m.meters.clear()
	}
	if previous := m.table.Swap(next); previous != nil {
		close(previous.replaced)
	}
}

// Enforced reports whether any client has a quota. It is all that a request costs if none has.
func (m *Manager) Enforced() bool { return m.table.Load().enforced }

// meterKey says who shares a meter. It is a hash because a client id may be 32 KiB long.
type meterKey uint64

// find returns a client's limit of one kind, or zero, and its meter. The first entity
// that has a limit gives it, and all clients that agree in the parts which that entity has share it.
func (m *Manager) find(t *table, kind conf.QuotaKind, user, clientID string) (float64, meterKey) {
	limit, owner := m.settings.Default[kind], zkclient.ClientEntity{ClientID: zkclient.DefaultName}
search:
	for _, u := range namesFor(user) {
		for _, c := range namesFor(clientID) {
			entity := zkclient.ClientEntity{User: u, ClientID: c}
			if found := t.byEntity[entity][kind]; found > 0 {
				limit, owner = found, entity
				break search
			}
		}
	}
	sharers := struct {
		kind               conf.QuotaKind
		byUser, byClientID bool
		user, clientID     string
	}{kind: kind, byUser: owner.User.IsSet(), byClientID: owner.ClientID.IsSet()}
	if sharers.byUser {
		sharers.user = user
	}
	if sharers.byClientID {
		sharers.clientID = clientID
	}
	return limit, meterKey(maphash.Comparable(m.seed, sharers))
}

// namesFor lists, most specific first, what one part of an entity may be to match a name.
func namesFor(name string) [3]zkclient.EntityName {
	if name == "" {
		return [3]zkclient.EntityName{zkclient.DefaultName, zkclient.DefaultName, {}}
	}
	return [3]zkclient.EntityName{{Name: name}, zkclient.DefaultName, {}}
}

package storage

import (
	"crypto/rand"
	"encoding/binary"
	"math"
)

const (
	slotBytes = 20
	// The table starts at about firstSlots, and grows fourfold until it has its share of the memory.
	firstSlots  = 1 << 10
	growthShift = 2
	// bitsShare is the part of the memory that is for the two bits of each record.
	bitsShare  = 16
	maxPending = 64
)

// digest stands for a key. It is in words of 32 bits so that a slot has no padding.
type digest [4]uint32

type slot struct {
	digest digest
	// latest is one more than the number of the key's latest record. Zero marks a free slot.
	latest uint32
}

// keyMap takes a run of records, numbers them from zero, and works out which are the latest of their keys.
// That verdict is a bit for each, so when they are read again their keys need not be looked up.
type keyMap struct {
	secret [2]uint64
	slots  []slot // open addressing, with linear probing
	// The table has maxSlots>>shift slots.
	maxSlots, shift int
	keys            int
	// pending has the records that are not yet settled.
	pending []slot
	// touched keeps the compiler from leaving out loads that only warm the cache.
	touched uint32

	records, maxRecords uint32
	live, tombstones    bitset
}

// newKeyMap returns a map that grows to at most this many bytes, but always has room for a few keys.
func newKeyMap(budget int64) *keyMap {
	budget = min(max(budget, 128), math.MaxInt32*slotBytes)
	bitBytes := budget / bitsShare
	// While either part grows, the old memory and the new both count.
	m := &keyMap{maxSlots: int((budget - bitBytes) * 4 / 5 / slotBytes), maxRecords: uint32(min(bitBytes*8/2/2, math.MaxInt32))}
	for m.maxSlots>>(m.shift+growthShift) >= firstSlots {
		m.shift += growthShift
	}
	m.slots = make([]slot, m.maxSlots>>m.shift)
	var secret [16]byte
	_, _ = rand.Read(secret[:]) // never fails
	m.secret = [2]uint64{binary.LittleEndian.Uint64(secret[:]), binary.LittleEndian.Uint64(secret[8:])}
	return m
}

func (m *keyMap) bytes() int { return len(m.slots)*slotBytes + 8*(cap(m.live)+cap(m.tombstones)) }

func (m *keyMap) digestOf(key []byte) digest {
	low, high := sipHash(m.secret, key)
	return digest{uint32(low), uint32(low >> 32), uint32(high), uint32(high >> 32)}
}

func (m *keyMap) home(d digest) int { return int(uint64(d[0]) * uint64(len(m.slots)) >> 32) }

// find returns the slot that has d, or else the free one where it belongs.
func (m *keyMap) find(d digest) *slot {
	for i := m.home(d); ; i++ {
		if i == len(m.slots) {
			i = 0
		}
		if s := &m.slots[i]; s.latest == 0 || s.digest == d {
			return s
		}
	}
}

// has reports whether any of the settled records has this key.
func (m *keyMap) has(key []byte) bool { return m.keys > 0 && m.find(m.digestOf(key)).latest != 0 }

// add takes the next record, or reports false if there is no room. One without a key is never live.
func (m *keyMap) add(key []byte, tombstone bool) bool {
	n := m.records
	if n == m.maxRecords {
		return false
	}
	if n%64 == 0 {
		m.live, m.tombstones = append(m.live, 0), append(m.tombstones, 0)
	}
	if key != nil {
		d, maxKeys := m.digestOf(key), m.maxSlots*9/10
		if len(m.pending) == maxPending || m.keys+len(m.pending) >= maxKeys {
			m.settle()
		}
		if m.keys == maxKeys && m.find(d).latest == 0 {
			return false
		}
		m.pending = append(m.pending, slot{d, n + 1})
		if m.live.set(n); tombstone {
			m.tombstones.set(n)
		}
	}
	m.records++
	return true
}

// settle puts the pending records in the table.
func (m *keyMap) settle() {
	// Loads that do not wait for each other miss the cache side by side.
	var touched uint32
	for i := range m.pending {
		touched += m.slots[m.home(m.pending[i].digest)].latest
	}
	m.touched = touched
	for _, next := range m.pending {
		s := m.find(next.digest)
		if s.latest == 0 {
			m.keys++
		} else {
			m.live.clear(s.latest - 1)
		}
		if *s = next; m.shift > 0 && m.keys > len(m.slots)*2/3 {
			m.grow()
		}
	}
	m.pending = m.pending[:0]
}

func (m *keyMap) grow() {
	old := m.slots
	m.shift -= growthShift
	m.slots = make([]slot, m.maxSlots>>m.shift)
	for _, s := range old {
		if s.latest != 0 {
			*m.find(s.digest) = s
		}
	}
}

type bitset []uint64

func (b bitset) has(i uint32) bool { return b[i/64]&(1<<(i%64)) != 0 }
func (b bitset) set(i uint32)      { b[i/64] |= 1 << (i % 64) }
func (b bitset) clear(i uint32)    { b[i/64] &^= 1 << (i % 64) }

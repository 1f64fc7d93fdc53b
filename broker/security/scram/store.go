package scram

import (
	"context"
	"errors"
	"sync"
)

// Store holds the credentials of all users. It is safe for concurrent use.
type Store struct {
	mu          sync.RWMutex
	credentials map[account]Credential
	changed     chan struct{} // closed and replaced by Set
}

// NewStore returns an empty store.
func NewStore() *Store {
	return &Store{credentials: map[account]Credential{}, changed: make(chan struct{})}
}

type account struct {
	user      string
	mechanism *Mechanism
}

// Set replaces a user's credentials with those in its settings. One that cannot
// be read is reported and removed, so that the password before it stops working.
func (s *Store) Set(user string, config map[string]string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	close(s.changed)
	s.changed = make(chan struct{})
	var unreadable error
	for _, m := range Mechanisms {
		delete(s.credentials, account{user, m})
		stored, ok := config[m.Name]
		if !ok {
			continue
		}
		if c, err := m.Decode(stored); err != nil {
			unreadable = errors.Join(unreadable, err)
		} else {
			s.credentials[account{user, m}] = c
		}
	}
	return unreadable
}

// Await returns when ctx ends, or when a user has these encoded credentials, by mechanism. An empty one means none.
func (s *Store) Await(ctx context.Context, user string, want map[string]string) {
	for name, encoded := range want {
		for ctx.Err() == nil {
			s.mu.RLock()
			c, known := s.credentials[account{user, Named(name)}]
			changed := s.changed
			s.mu.RUnlock()
			if known && c.Encode() == encoded || !known && encoded == "" {
				break
			}
			select {
			case <-changed:
			case <-ctx.Done():
			}
		}
	}
}

func (s *Store) lookup(user string, m *Mechanism) (Credential, bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	c, ok := s.credentials[account{user, m}]
	return c, ok
}

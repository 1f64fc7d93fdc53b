package scram

import (
	"errors"
	"sync"
)

// Store holds the credentials of all users. The zero value is empty, and safe for concurrent use.
type Store struct {
	mu          sync.RWMutex
	credentials map[account]Credential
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
	if s.credentials == nil {
		s.credentials = map[account]Credential{}
	}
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

func (s *Store) lookup(user string, m *Mechanism) (Credential, bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	c, ok := s.credentials[account{user, m}]
	return c, ok
}

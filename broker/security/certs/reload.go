package certs

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"slices"
	"time"

	"gregor/conf"
)

// retryInterval spaces out attempts at a file that was refused, and so the reminders in the log.
const retryInterval = time.Minute

// watchedStore goes by a file's content, and so sees a change however it is made: in place, by a rename, or behind a link.
type watchedStore struct {
	conf.Store
	inUse []byte
	// seen and unreadable are what the last look found.
	seen       []byte
	unreadable error
	// retryAt is zero until what was seen has been refused.
	retryAt time.Time
}

// look reports whether the file differs from what is in use. It must have been
// the same at the last look too, since half of a PEM file can be a valid one.
func (w *watchedStore) look() (changed bool) {
	if w.Path == "" {
		return false
	}
	content, err := read(w.Store)
	settled := bytes.Equal(content, w.seen) && (err == nil) == (w.unreadable == nil)
	if w.seen, w.unreadable = content, err; !settled {
		w.retryAt = time.Time{}
	}
	return settled && !bytes.Equal(content, w.inUse)
}

func (w *watchedStore) isDue() bool { return !time.Now().Before(w.retryAt) }

// Reload looks at the stores' files, and takes up those that have changed and are sound.
// Connections that are open keep what they began with. Only one goroutine may call it.
func (l *Listener) Reload() {
	var changed []*watchedStore
	for _, w := range []*watchedStore{&l.keystore, &l.truststore} {
		if w.look() {
			changed = append(changed, w)
		}
	}
	if !slices.ContainsFunc(changed, (*watchedStore).isDue) {
		return
	}
	// A new certificate may need the new authority, but a broken keystore must not hold up the withdrawal of trust.
	if len(changed) > 1 && l.takeUp(changed...) == nil {
		return
	}
	for _, w := range changed {
		if err := l.takeUp(w); err != nil && w.isDue() {
			w.retryAt = time.Now().Add(retryInterval)
			l.logger.Errorf("Keeping the earlier content of a store that has changed: %v", err)
		}
	}
}

// takeUp puts the stores in use, all or none.
func (l *Listener) takeUp(stores ...*watchedStore) (err error) {
	next := *l.Credentials()
	for _, w := range stores {
		switch {
		case w.unreadable != nil:
			err = w.unreadable
		case w == &l.keystore:
			next.keys, err = l.decodeRenewal(w.seen)
		default:
			next.trust, err = decodeTrust(w.Store, w.seen)
		}
		if err != nil {
			return err
		}
	}
	if err := l.checkInterBroker(&next); err != nil {
		return err
	}
	l.current.Store(&next)
	for _, w := range stores {
		w.inUse = w.seen
		l.logger.Infof("Reloaded %v", w.Store)
	}
	return nil
}

// decodeRenewal refuses keys that clients or ACLs would not know the broker by.
func (l *Listener) decodeRenewal(content []byte) ([]tls.Certificate, error) {
	keys, err := decodeKeys(l.settings.Keystore, content)
	if err != nil {
		return nil, err
	}
	if err = checkDates(keys); err == nil {
		err = l.checkSameNames(l.Credentials().keys[0].Leaf, keys[0].Leaf)
	}
	if err != nil {
		return nil, blame(l.settings.Keystore, err)
	}
	return keys, nil
}

func (l *Listener) checkSameNames(before, after *x509.Certificate) error {
	if !l.settings.AllowDNChanges && Subject(before) != Subject(after) {
		return fmt.Errorf("its subject is %q and was %q; restart the broker to change that, or set ssl.allow.dn.changes=true", Subject(after), Subject(before))
	}
	kept := altNames(after)
	lost := slices.DeleteFunc(altNames(before), func(name string) bool { return slices.Contains(kept, name) })
	if !l.settings.AllowSANChanges && len(lost) > 0 {
		return fmt.Errorf("it no longer names %q; restart the broker to change that, or set ssl.allow.san.changes=true", lost)
	}
	return nil
}

package conf

import (
	"errors"
	"regexp"
	"strings"
)

// One misplaced backslash turns part of a secret into a key, or a secret into part of another
// setting's value. Both would then be quoted in the log, were it not for the checks here.

// settingName is what keys look like. Without a dot they are short, unlike a line of PEM.
var settingName = regexp.MustCompile(`^(\w[\w-]{0,39}|[\w-]{1,40}\.[\w.-]{1,200})$`)

// mayBeSecret reports whether an unknown key could be part of a password.
func (a assignment) mayBeSecret() bool {
	return a.afterSecret != "" || a.bare || !settingName.MatchString(a.key)
}

// keyProper drops the value that a look-alike of '=' has left in a key.
func (a assignment) keyProper() string {
	for i, r := range a.key {
		if i > 0 && isLookAlike(r) && strings.Contains(a.key[:i], ".") {
			return a.key[:i] + string(r)
		}
	}
	return a.key
}

// secretAfter returns the secret setting that the line after a's could be the rest of, if any.
func (t *table) secretAfter(a assignment) string {
	switch s := t.find(a.key); {
	case s == nil:
		return a.afterSecret
	case s.kind.typ == TypePassword:
		return s.name
	}
	return ""
}

// refuseSwallowedSecret stops at a setting that is no secret, and whose value holds one.
func (t *table) refuseSwallowedSecret(s *setting, a assignment) error {
	if s.kind.typ == TypePassword {
		return nil
	}
	text := strings.ToLower(a.text)
	if a.inFile && !s.kind.verbatim {
		text = stripComment(text)
	}
	holdsSecret := strings.Contains(text, "loginmodule ") || strings.Contains(text, "private key-----")
	for _, other := range t.settings {
		if other.kind.typ == TypePassword {
			_, rest, _ := strings.Cut(text, strings.ToLower(other.name))
			holdsSecret = holdsSecret || strings.HasPrefix(strings.TrimSpace(rest), "=")
		}
	}
	if holdsSecret {
		return errors.New(a.at(`the value of %s holds a secret that belongs to another setting; a line that ends in \ takes in the next`, s.name))
	}
	return nil
}

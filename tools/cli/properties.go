package cli

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"gregor/conf"
)

// Properties are settings from a Java properties file and key=value flags. A
// getter returns its fallback for an absent or bad value; [Properties.Check]
// then reports the first bad one, and the keys that nothing asked for.
type Properties struct {
	values map[string]string
	read   map[string]bool
	err    error
}

// LoadProperties reads a file, if one is named, and lays over it the pairs that
// were given with the named flag.
func LoadProperties(file, flag string, pairs []string) (*Properties, error) {
	p := &Properties{values: map[string]string{}, read: map[string]bool{}}
	if file != "" {
		path, err := FindFile(file)
		if err != nil {
			return nil, err
		}
		if p.values, err = conf.ReadProperties(path); err != nil {
			return nil, err
		}
	}
	overrides, err := KeyValues(flag, pairs)
	maps.Copy(p.values, overrides)
	return p, err
}

// Set overrides a key.
func (p *Properties) Set(key, value string) { p.values[key] = value }

// Keys returns every key, sorted.
func (p *Properties) Keys() []string { return slices.Sorted(maps.Keys(p.values)) }

// Lookup returns a value as it was written, and whether there is one.
func (p *Properties) Lookup(key string) (string, bool) {
	p.read[key] = true
	value, found := p.values[key]
	return value, found
}

// String returns a value as it was written.
func (p *Properties) String(key, fallback string) string {
	if value, found := p.Lookup(key); found {
		return value
	}
	return fallback
}

// Choice returns the one of choices that the value spells, in any case.
func (p *Properties) Choice(key, fallback string, choices ...string) string {
	value, found := p.Lookup(key)
	if !found {
		return fallback
	}
	for _, choice := range choices {
		if strings.EqualFold(strings.TrimSpace(value), choice) {
			return choice
		}
	}
	p.Fail(fmt.Errorf("%s is %q; use %s", key, value, strings.Join(choices, " or ")))
	return fallback
}

// Bool returns a value that is true or false.
func (p *Properties) Bool(key string, fallback bool) bool {
	return p.Choice(key, strconv.FormatBool(fallback), "true", "false") == "true"
}

// Int returns a decimal number from lowest to highest.
func (p *Properties) Int(key string, fallback, lowest, highest int64) int64 {
	value, found := p.Lookup(key)
	if !found {
		return fallback
	}
	n, err := strconv.ParseInt(strings.TrimSpace(value), 10, 64)
	if err != nil || n < lowest || n > highest {
		p.Fail(fmt.Errorf("%s is %q; use a whole number from %d to %d", key, value, lowest, highest))
		return fallback
	}
	return n
}

// Millis returns a number of milliseconds, brought within the range that the
// tool can honour: files often say "never" with a huge number.
func (p *Properties) Millis(key string, fallback, shortest, longest time.Duration) time.Duration {
	millis := p.Int(key, fallback.Milliseconds(), 0, 1<<63-1)
	return max(time.Duration(min(millis, longest.Milliseconds()))*time.Millisecond, shortest)
}

// Refuse fails if a key is set that the tool neither supports nor may ignore.
func (p *Properties) Refuse(key, reason string) {
	if value, _ := p.Lookup(key); value != "" {
		p.Fail(fmt.Errorf("%q is not supported: %s", key, reason))
	}
}

// Fail records a mistake for Check to return.
func (p *Properties) Fail(err error) {
	if p.err == nil {
		p.err = err
	}
}

// Check returns the first mistake. If there is none, it warns of unread keys.
func (p *Properties) Check(cmd *cobra.Command) error {
	unread := slices.DeleteFunc(p.Keys(), func(key string) bool { return p.read[key] })
	if p.err == nil && len(unread) > 0 {
		Warn(cmd, "these properties have no effect: %q", unread)
	}
	return p.err
}

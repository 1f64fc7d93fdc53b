package conf

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"
)

var pluginKey = regexp.MustCompile(`^(config\.providers|rsm\.config|rlmm\.config)\.[\w.-]+$`)

// brokerFamily recognizes listener.name.X.key, and the settings of plug-ins.
func brokerFamily(t *table, key string) *setting {
	for _, proper := range scopedKeys(key) {
		if s := t.byKey[proper]; s != nil {
			scoped := &setting{name: key, kind: s.kind, refusal: s.refusal, doc: s.doc}
			if !s.perListener {
				scoped.doc, scoped.inert = "", cmp.Or(s.inert, wholeBroker)
			}
			return scoped
		}
	}
	if pluginKey.MatchString(key) {
		return &setting{name: key, kind: password, inert: jvmOnly}
	}
	return nil
}

// perListener lets settings be given to one listener.
func perListener(settings ...setting) []setting {
	for i := range settings {
		settings[i].perListener = true
	}
	return settings
}

const listenerScope = "listener.name."

func isScoped(key string) bool          { return strings.HasPrefix(key, listenerScope) }
func listenerPrefix(name string) string { return listenerScope + strings.ToLower(name) + "." }

// listenerPrefixes returns a listener's prefix as a variable spells it, where SASL_SSL becomes sasl.ssl, and as a file does.
func listenerPrefixes(name string) []string {
	return []string{strings.ReplaceAll(listenerPrefix(name), "_", "."), listenerPrefix(name)}
}

// forListener returns a reader in which listener.name.NAME.key stands for key. Its notices are its own.
func (r *reader) forListener(name string) *reader {
	scoped := &reader{table: r.table, given: maps.Clone(r.given)}
	for _, key := range r.given.inOrder() {
		for _, prefix := range listenerPrefixes(name) {
			if proper, ok := strings.CutPrefix(key, prefix); ok {
				scoped.given[proper] = r.given[key]
			}
		}
	}
	return scoped
}

// inOrder returns the keys as they were written, so that of two spellings the stronger source comes last.
func (given assignments) inOrder() []string {
	return slices.SortedFunc(maps.Keys(given), func(a, b string) int { return cmp.Compare(given[a].order, given[b].order) })
}

// adoptNotices takes a listener's notices, but for those that another listener has had.
func (r *reader) adoptNotices(scoped *reader) {
	for _, notice := range scoped.notices {
		if !slices.Contains(r.notices, notice) {
			r.notices = append(r.notices, notice)
		}
	}
}

// warnOfUnknownListeners points out a slip in a listener's name, which may leave it less protected than was meant.
func (r *reader) warnOfUnknownListeners(listeners []Listener) {
	var prefixes, names []string
	for _, l := range listeners {
		prefixes, names = append(prefixes, listenerPrefixes(l.Name)...), append(names, l.Name)
	}
	for _, key := range r.given.inOrder() {
		if isScoped(key) && !slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) }) {
			r.warn(r.given[key].at("%s is ignored, because it names none of the listeners (%s)", key, strings.Join(names, ", ")))
		}
	}
}

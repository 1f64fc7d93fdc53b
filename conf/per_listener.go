package conf

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

var pluginKey = regexp.MustCompile(`^(config\.providers|rsm\.config|rlmm\.config)\.[\w.-]+$`)

// brokerFamily recognizes listener.name.X.key, and the settings of plug-ins.
func brokerFamily(t *table, key string) *setting {
	if s := t.behindScope(key); s != nil {
		scoped := &setting{name: key, kind: s.kind, refusal: s.refusal, doc: s.doc}
		if !s.perListener {
			scoped.doc, scoped.inert = "", cmp.Or(s.inert, wholeBroker)
		}
		return scoped
	}
	if pluginKey.MatchString(key) {
		return &setting{name: key, kind: password, inert: jvmOnly}
	}
	return nil
}

// behindScope returns the setting in which listener.name.X.key ends, or nil.
func (t *table) behindScope(key string) *setting {
	for _, proper := range scopedKeys(key) {
		if s := t.byKey[proper]; s != nil {
			return s
		}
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

// warnOfUnreached points out the settings that reach no listener, which may leave one less protected than was meant.
func (r *reader) warnOfUnreached(listeners []Listener) {
	for _, key := range r.given.inOrder() {
		switch a := r.given[key]; {
		case isScoped(key):
			if why := r.whyUnreached(key, listeners); why != "" {
				r.warn(a.at("%s is ignored, because %s", key, why))
			}
		case key == clientAuthKey && a.value != "none" && !slices.ContainsFunc(listeners, Listener.UsesTLS):
			r.warn(a.remark("ignored, because no listener uses TLS"))
		case key == enabledMechanismsKey && a.value != "" && !slices.ContainsFunc(listeners, Listener.UsesSASL):
			r.warn(a.remark("ignored, because no listener uses SASL"))
		}
	}
}

// whyUnreached returns nothing if a listener takes listener.name.X.key, or if its being ignored is said elsewhere.
func (r *reader) whyUnreached(key string, listeners []Listener) (why string) {
	var names []string
	s := r.table.behindScope(key)
	for _, l := range listeners {
		names = append(names, l.Name)
		for _, prefix := range listenerPrefixes(l.Name) {
			proper, ok := strings.CutPrefix(key, prefix)
			switch {
			case !ok:
			case !s.perListener || s.name == jaasConfigKey:
				return ""
			case !l.canUse(s.name):
				why = fmt.Sprintf("the protocol of %s is %s", l.Name, l.Protocol)
			case proper == s.name || s.name == reauthKey && r.forListener(l.Name).isOfOfferedMechanism(key):
				return ""
			default:
				why = fmt.Sprintf("%s has no such setting; write %s%s", l.Name, listenerPrefix(l.Name), s.name)
			}
		}
	}
	return cmp.Or(why, fmt.Sprintf("it names none of the listeners (%s)", strings.Join(names, ", ")))
}

// canUse reports whether a setting means anything with the listener's protocol.
func (l Listener) canUse(key string) bool {
	switch {
	case strings.HasPrefix(key, "ssl."):
		return l.UsesTLS()
	case strings.HasPrefix(key, "sasl.") || key == reauthKey:
		return l.UsesSASL()
	}
	return true
}

// isOfOfferedMechanism is for a listener's reader, and a key that ends in reauthKey.
func (r *reader) isOfOfferedMechanism(key string) bool {
	return slices.ContainsFunc(SplitList(r.text(enabledMechanismsKey)), func(mechanism string) bool {
		return r.ofMechanism(mechanism, reauthKey).key == key
	})
}

package conf

import (
	"cmp"
	"maps"
	"regexp"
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

// forListener returns a reader in which listener.name.NAME.key stands for key. Its notices are dropped.
func (r *reader) forListener(name string) *reader {
	scoped := &reader{table: r.table, given: maps.Clone(r.given)}
	for key, a := range r.given {
		if proper, ok := strings.CutPrefix(key, "listener.name."+strings.ToLower(name)+"."); ok {
			scoped.given[proper] = a
		}
	}
	return scoped
}

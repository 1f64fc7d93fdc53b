package conf

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// setting is one row of a table.
type setting struct {
	name string
	kind kind
	def  string // empty for none
	doc  string // set if Gregor honours the key

	perListener bool // honoured behind listener.name.X. too

	inert    string    // or else, why the key has no effect
	refusal  *refusal  // values that must not be ignored
	inherits []synonym // for a topic's setting, the broker's that it falls back on, strongest first
}

// synonym is a broker setting that stands in for another, perhaps in a larger unit.
type synonym struct {
	name  string
	scale int64 // 0 for the same unit
}

// refusal stops a start that asks for something Gregor lacks and cannot safely go without.
type refusal struct {
	asks func(value string) bool
	why  string
}

// check parses an assignment to this setting.
func (s *setting) check(a assignment) (assignment, error) {
	a.key, a.secret = s.name, s.kind.typ == TypePassword
	text := a.text
	if a.inFile && !s.kind.verbatim {
		text = stripComment(text)
	}
	var err error
	if a.value, err = s.kind.parse(text); err != nil {
		return a, a.errorf("%v", err)
	}
	if s.refusal != nil && s.refusal.asks(a.value) {
		return a, a.errorf("%s", s.refusal.why)
	}
	return a, nil
}

// table is the settings of one kind of thing: a broker, a topic or a ZooKeeper server.
type table struct {
	settings []*setting
	byKey    map[string]*setting // in lower case

	// family recognizes keys that have a variable part. It may be nil.
	family func(t *table, key string) *setting
}

func newTable(family func(*table, string) *setting, parts ...[]setting) *table {
	t := &table{byKey: map[string]*setting{}, family: family}
	for _, s := range slices.Concat(parts...) {
		t.settings = append(t.settings, &s)
		t.byKey[strings.ToLower(s.name)] = &s
	}
	return t
}

// find returns the setting for a key in any case, or nil.
func (t *table) find(key string) *setting {
	key = strings.ToLower(key)
	if s := t.byKey[key]; s != nil || t.family == nil {
		return s
	}
	return t.family(t, key)
}

// Both a listener's name and a SASL mechanism's may come before the key, and
// when they come from a variable they may hold dots.
var listenerScoped = regexp.MustCompile(`^listener\.name\.[\w-]+\.([\w.-]{1,200})$`)

// scopedKeys lists what may be the key proper in listener.name.X.key, longest first.
func scopedKeys(key string) []string {
	match := listenerScoped.FindStringSubmatch(key)
	if match == nil {
		return nil
	}
	var keys []string
	for rest, more := match[1], true; more; _, rest, more = strings.Cut(rest, ".") {
		keys = append(keys, rest)
	}
	return keys
}

// nearest returns the known key that an unknown one was surely meant to be, if any.
func (t *table) nearest(key string) string {
	key = strings.ToLower(key)
	// A look-alike of '=' or of a space, such as '＝', leaves the value in the key.
	if end := strings.IndexFunc(key, isLookAlike); end > 0 {
		if s := t.byKey[key[:end]]; s != nil {
			return s.name
		}
	}
	for _, candidate := range append(scopedKeys(key), strings.NewReplacer("_", ".", "-", ".").Replace(key)) {
		typed := []rune(candidate)
		for _, s := range t.settings {
			if gap := len(s.name) - len(typed); -1 <= gap && gap <= 1 && withinOneSlip(typed, []rune(strings.ToLower(s.name))) {
				return s.name
			}
		}
	}
	return ""
}

func isLookAlike(r rune) bool { return r > unicode.MaxASCII && !unicode.IsLetter(r) }

// withinOneSlip reports whether a becomes b by at most one added, dropped or
// changed letter, or one swap of neighbours.
func withinOneSlip(a, b []rune) bool {
	for len(a) > 0 && len(b) > 0 && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	for len(a) > 0 && len(b) > 0 && a[len(a)-1] == b[len(b)-1] {
		a, b = a[:len(a)-1], b[:len(b)-1]
	}
	swapped := len(a) == 2 && len(b) == 2 && a[0] == b[1] && a[1] == b[0]
	return swapped || len(a) <= 1 && len(b) <= 1
}

package conf

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/viper"
)

// assignment is one key=value, with the place where it was written.
type assignment struct {
	key    string
	text   string // as written
	value  string // text once checked, in its canonical form
	origin string // file:line, a variable's name or "--override"; empty for a map
	order  int
	inFile bool // so it may end in a comment
	bare   bool // the line had neither '=' nor ':'
	secret bool

	afterSecret string // the last known setting above it in the file, if that is a secret
}

// assignments holds checked values by the names that their table gives them.
type assignments map[string]assignment

// at puts the assignment's origin before a message.
func (a assignment) at(format string, args ...any) string {
	message := fmt.Sprintf(format, args...)
	if a.origin == "" {
		return message
	}
	return a.origin + ": " + message
}

// remark puts the assignment's origin, key and value before a message.
func (a assignment) remark(format string, args ...any) string {
	shown := fmt.Sprintf("%.200q", a.text)
	if a.secret {
		shown = "(hidden)"
	}
	return a.at("%s=%s: %s", a.key, shown, fmt.Sprintf(format, args...))
}

func (a assignment) errorf(format string, args ...any) error {
	return errors.New(a.remark(format, args...))
}

// reader gathers assignments in layers, checks those that win against a table,
// and then hands out their values.
type reader struct {
	table   *table
	layers  *viper.Viper   // holds assignments, under lower-case keys
	path    string         // of the file, if any
	java    javaProperties // from KAFKA_OPTS
	count   int
	given   assignments
	notices []Notice
}

func newReader(t *table) *reader {
	r := &reader{table: t, given: assignments{}}
	// With viper's "." delimiter, broker.id would hide broker.id.generation.enable.
	r.layers = viper.NewWithOptions(viper.KeyDelimiter("\x00"), viper.WithDecoderRegistry(fileDecoder{r}))
	r.layers.SetConfigType("properties")
	return r
}

func (r *reader) readFile(path string) error {
	text, err := readText(path)
	if err != nil {
		return err
	}
	r.path = path
	err = r.layers.ReadConfig(strings.NewReader(text))
	if wrapped, ok := errors.AsType[viper.ConfigParseError](err); ok {
		return wrapped.Unwrap() // it already says where
	}
	return err
}

// fileDecoder teaches viper the properties format, for which it has no decoder.
type fileDecoder struct{ *reader }

// Decoder implements viper.DecoderRegistry.
func (d fileDecoder) Decoder(string) (viper.Decoder, error) { return d, nil }

// Decode implements viper.Decoder. As in Java, the last line for a key wins.
func (d fileDecoder) Decode(content []byte, into map[string]any) error {
	lines, err := parseProperties(d.path, string(content))
	if err != nil {
		return err
	}
	var secret string
	for _, a := range lines {
		a.afterSecret = secret
		if secret = d.table.secretAfter(a); a.key == "" {
			d.warnStray(a)
			continue
		}
		key := strings.ToLower(a.key)
		if earlier, ok := into[key].(assignment); ok && earlier.text != a.text && d.table.find(key) != nil {
			d.warn(earlier.at("this %q is ignored, because %s sets it again", earlier.key, a.origin))
		}
		into[key] = d.numbered(a)
	}
	return nil
}

func (r *reader) inform(text string) { r.notices = append(r.notices, Notice{Text: text}) }
func (r *reader) warn(text string)   { r.notices = append(r.notices, Notice{Warning: true, Text: text}) }

// warnShadowed points out the keys that are set in vain because winner is set.
func (r *reader) warnShadowed(winner string, losers ...string) {
	for _, loser := range losers {
		if r.isSet(loser) {
			r.warn(r.given[loser].remark("ignored, because %s is set", winner))
		}
	}
}

// numbered stamps an assignment, so that remarks come in the order of writing.
func (r *reader) numbered(a assignment) assignment {
	r.count++
	a.order = r.count
	return a
}

func (r *reader) override(a assignment) {
	a.key, a.text = strings.TrimSpace(a.key), strings.TrimSpace(a.text)
	r.layers.Set(a.key, r.numbered(a))
}

func (r *reader) readOverrides(overrides []string) error {
	for i, override := range overrides {
		key, text, ok := strings.Cut(override, "=")
		switch {
		case !ok && r.table.find(key) != nil:
			return fmt.Errorf("--override %q: expected key=value", key)
		case !ok || key == "": // not quoted, since it may be a password
			return fmt.Errorf("--override number %d: expected key=value", i+1)
		}
		r.override(assignment{key: key, text: text, origin: "--override"})
	}
	return nil
}

// check validates the assignment that wins for each key, and stops at the first bad one.
func (r *reader) check() error {
	var winners []assignment
	for _, key := range r.layers.AllKeys() {
		if a, ok := r.layers.Get(key).(assignment); ok {
			winners = append(winners, a)
		}
	}
	slices.SortFunc(winners, func(a, b assignment) int { return cmp.Compare(a.order, b.order) })

	var reasons []string
	inert := map[string][]string{}
	for _, a := range winners {
		s := r.table.find(a.key)
		if s == nil {
			if err := r.unknown(a); err != nil {
				return err
			}
			continue
		}
		if err := r.table.refuseSwallowedSecret(s, a); err != nil {
			return err
		}
		a, err := s.check(a)
		if err != nil {
			return err
		}
		if a.value != "" || s.kind.typ == TypeList { // an empty list is a value; an empty string is none
			r.given[s.name] = a
		}
		switch {
		case s.inert != "":
			if inert[s.inert] == nil {
				reasons = append(reasons, s.inert)
			}
			inert[s.inert] = append(inert[s.inert], s.name)
		case a.inFile && s.kind.verbatim && !a.secret && stripComment(a.text) != a.text:
			r.warn(a.remark("the comment is part of the value; move it to a line of its own"))
		}
	}
	for _, reason := range reasons {
		r.inform(fmt.Sprintf("no effect (%s): %s", reason, strings.Join(inert[reason], ", ")))
	}
	return nil
}

// unknown warns of a key that the table lacks, unless it is so near a known one
// that a default would silently stand in for what the user meant. The value is
// never shown, since nothing says that it is no secret.
func (r *reader) unknown(a assignment) error {
	if meant := r.table.nearest(a.key); meant != "" && (!a.bare || strings.Contains(a.key, ".")) {
		return errors.New(a.at("unknown setting %.100q: did you mean %s? Correct it or remove it", a.keyProper(), meant))
	}
	if s := topicTable.find(a.key); r.table == brokerTable && s != nil && len(s.inherits) > 0 {
		r.warn(a.at("%s is a topic's setting and is ignored here; the default for all topics is %s", s.name, s.inherits[0].name))
		return nil
	}
	if a.mayBeSecret() {
		r.warnStray(a)
	} else {
		r.warn(a.at("unknown setting %.100q is ignored", a.key))
	}
	return nil
}

func (r *reader) warnStray(a assignment) {
	switch {
	case a.afterSecret != "":
		r.warn(a.at(`this line sets nothing known and is ignored; if it is part of %s, the line before it must end in \ with no space after it`, a.afterSecret))
	case a.bare || a.key == "":
		r.warn(a.at("this line is not key=value and is ignored; a comment starts with #"))
	default:
		r.warn(a.at("what stands before the = here is not the name of a setting, and is ignored"))
	}
}

func (r *reader) isSet(name string) bool {
	_, ok := r.given[name]
	return ok
}

// text returns a setting's value, or else its default.
func (r *reader) text(name string) string {
	if a, ok := r.given[name]; ok {
		return a.value
	}
	return r.table.find(name).def
}

func (r *reader) bool(name string) bool   { return r.text(name) == "true" }
func (r *reader) int32(name string) int32 { return int32(r.int64(name)) }
func (r *reader) int64(name string) int64 { return checkedInt(r.text(name)) }

// intOrZero is for settings whose default the broker works out as it runs.
func (r *reader) intOrZero(name string) int {
	return int(checkedInt(r.given[name].value))
}

// millis turns a negative time into 0, and caps the Long.MAX_VALUE that people
// write for "never" low enough to survive arithmetic.
func (r *reader) millis(name string) time.Duration {
	const longest = math.MaxInt64 / 4 / int64(time.Millisecond) // 73 years
	return time.Duration(min(max(r.int64(name), 0), longest)) * time.Millisecond
}

// checkedInt converts a value that its kind has accepted; an absent one is 0.
func checkedInt(value string) int64 {
	n, _ := strconv.ParseInt(value, 10, 64)
	return n
}

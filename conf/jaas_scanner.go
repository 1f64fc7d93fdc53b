package conf

import (
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

// jaasKind is one of the characters "{};=", or one of the constants below.
type jaasKind byte

const (
	jaasEnd     jaasKind = iota
	jaasText             // a word or a quoted string
	jaasInvalid          // its text says what is wrong
)

type jaasToken struct {
	kind jaasKind
	text string
	line int
}

// jaasScanner splits text as Java's StreamTokenizer does for JAAS, but refuses
// what that would silently cut short: an open quote or comment, and a lone slash.
type jaasScanner struct {
	token jaasToken // the next one to parse
	rest  string
	line  int
}

var (
	jaasGap    = regexp.MustCompile(`^(?:[\x00-\x20\p{Z}\x{200B}\x{FEFF}]+|//[^\n]*|/\*(?s:.*?)\*/)*`)
	jaasWord   = regexp.MustCompile(`^[\pL\pM\pN$*._-]+`)
	jaasString = regexp.MustCompile(`^(?:"(?:[^"\\\n]|\\(?s:.))*"|'(?:[^'\\\n]|\\(?s:.))*')`)
	jaasEscape = regexp.MustCompile(`(?s)\\([0-3][0-7]{2}|[0-7]{1,2}|.)`)
)

func (s *jaasScanner) start(text string) {
	s.rest, s.line = lineEndings.Replace(text), 1
	s.advance()
}

func (s *jaasScanner) advance() {
	last := s.line
	s.consume(jaasGap)
	s.token = jaasToken{kind: jaasText, line: s.line}
	if s.rest == "" {
		s.token = jaasToken{kind: jaasEnd, line: last}
	} else if first := s.rest[0]; strings.IndexByte("{};=", first) >= 0 {
		s.token.kind, s.rest = jaasKind(first), s.rest[1:]
	} else if quoted := s.consume(jaasString); quoted != "" {
		s.token.text = jaasEscape.ReplaceAllStringFunc(quoted[1:len(quoted)-1], unescapeJAAS)
	} else if s.token.text = s.consume(jaasWord); s.token.text == "" {
		s.token.kind, s.token.text = jaasInvalid, jaasComplaint(s.rest)
	}
}

// consume removes what pattern matches from the front of the text, and returns it.
func (s *jaasScanner) consume(pattern *regexp.Regexp) string {
	match := pattern.FindString(s.rest)
	s.rest = s.rest[len(match):]
	s.line += strings.Count(match, "\n")
	return match
}

func unescapeJAAS(escape string) string {
	escaped := escape[1:]
	if octal, err := strconv.ParseUint(escaped, 8, 8); err == nil {
		return string(rune(octal))
	}
	if i := strings.Index("abfnrtv", escaped); i >= 0 {
		return "\a\b\f\n\r\t\v"[i : i+1]
	}
	return escaped
}

// jaasComplaint says why no token starts the text.
func jaasComplaint(text string) string {
	switch {
	case text[0] == '"' || text[0] == '\'':
		return "a quote is not closed on its line"
	case strings.HasPrefix(text, "/*"):
		return "a comment is not closed with */"
	case strings.IndexFunc(text, func(r rune) bool { return unicode.Is(unicode.Quotation_Mark, r) }) == 0:
		return `use straight quotes (") in place of typographic ones`
	}
	return `a character here is allowed only between quotes (a comment starts with //, and only a properties file continues lines with \)`
}

package conf

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"

	"github.com/magiconair/properties"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ReadProperties reads a Java properties file as [Load] does, but keeps the
// case of keys and knows none of them. Values are trimmed. They keep a trailing
// comment, which could be part of a password.
func ReadProperties(path string) (map[string]string, error) {
	text, err := readText(path)
	if err != nil {
		return nil, err
	}
	lines, err := parseProperties(path, text)
	if err != nil {
		return nil, err
	}
	values := make(map[string]string, len(lines))
	for _, line := range lines {
		if line.key != "" {
			values[line.key] = line.text
		}
	}
	return values, nil
}

func readBounded(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read settings: %w", err)
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, MaxPropertiesFileBytes+1))
	if err != nil {
		return nil, fmt.Errorf("cannot read settings: %w", err)
	}
	if len(content) > MaxPropertiesFileBytes {
		return nil, fmt.Errorf("%s is over %d MiB, too large for a file of settings", path, MaxPropertiesFileBytes>>20)
	}
	return content, nil
}

// readText reads a file of settings, which is in UTF-8 unless a byte order mark says otherwise.
func readText(path string) (string, error) {
	content, err := readBounded(path)
	if err != nil {
		return "", err
	}
	if content, _, err = transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), content); err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	if bytes.IndexByte(content, 0) >= 0 {
		return "", fmt.Errorf("%s holds NUL bytes: save it as UTF-8 text", path)
	}
	return string(content), nil
}

// parseProperties returns a file's assignments in order. The properties library
// reports no positions, so it is given one logical line at a time.
func parseProperties(path, text string) ([]assignment, error) {
	loader := properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}
	var assignments []assignment
	for _, line := range logicalLines(text) {
		a := assignment{
			origin: fmt.Sprintf("%s:%d", path, line.number),
			inFile: true,
			bare:   !strings.ContainsAny(line.text, "=:"),
		}
		if !strings.ContainsAny(line.text[:1], "=:") { // else it has no key, as in a row of "====="
			parsed, err := loader.LoadBytes([]byte(line.text))
			if err != nil {
				return nil, fmt.Errorf(`%s: \u must be followed by four hex digits; write a backslash as \\`, a.origin)
			}
			for key, text := range parsed.Map() {
				a.key, a.text = strings.TrimSpace(key), strings.TrimSpace(text)
			}
		}
		assignments = append(assignments, a)
	}
	return assignments, nil
}

type logicalLine struct {
	number int // of its first physical line
	text   string
}

var lineEndings = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// logicalLines drops blank and comment lines, and joins those that end in a backslash.
func logicalLines(text string) []logicalLine {
	var (
		lines  []logicalLine
		joined strings.Builder
		first  int
	)
	// The added line break ends a continuation on the last line.
	for i, line := range strings.Split(lineEndings.Replace(text)+"\n", "\n") {
		if joined.Len() == 0 {
			if rest := strings.TrimSpace(line); rest == "" || rest[0] == '#' || rest[0] == '!' {
				continue
			}
			first = i + 1
		}
		line = strings.TrimLeft(line, " \t\f")
		if backslashes := len(line) - len(strings.TrimRight(line, `\`)); backslashes%2 == 1 {
			joined.WriteString(line[:len(line)-1])
			continue
		}
		joined.WriteString(line)
		lines = append(lines, logicalLine{first, joined.String()})
		joined.Reset()
	}
	return lines
}

// A comment needs white space before it, so that "PLAINTEXT://" and "/disk#1" survive.
var trailingComment = regexp.MustCompile(`(?s)(^|[\s\p{Zs}]+)(#|//).*`)

func stripComment(text string) string {
	return trailingComment.ReplaceAllString(text, "")
}

//go:build compat

package java

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"

	"gregor/tests/internal/probe"
)

// lines leaves out empty ones.
func lines(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == '\n' })
}

func text(lines []string) string { return strings.Join(lines, "\n") + "\n" }

// numbered returns the lines from "prefix first" up to, but without, "prefix end".
func numbered(prefix string, first, end int) (lines []string) {
	for i := first; i < end; i++ {
		lines = append(lines, fmt.Sprintf("%s %d", prefix, i))
	}
	return lines
}

// linesOf returns the whole lines that a file has so far.
func linesOf(t *testing.T, path string) []string {
	t.Helper()
	content, err := os.ReadFile(path)
	if !errors.Is(err, fs.ErrNotExist) {
		probe.Must(t, err)
	}
	return lines(string(content[:strings.LastIndexByte(string(content), '\n')+1]))
}

// sameLines ends the test at the first difference.
func sameLines(t *testing.T, what string, got, want []string) {
	t.Helper()
	if len(want) == 0 {
		t.Fatalf("%s: there is nothing to compare with", what)
	}
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			t.Fatalf("%s: line %d is %q, want %q (%d lines, want %d)", what, i, got[i], want[i], len(got), len(want))
		}
	}
	if len(got) != len(want) {
		t.Fatalf("%s: %d lines, want %d", what, len(got), len(want))
	}
}

// sameInAnyOrder is sameLines for what several partitions or tasks interleave.
func sameInAnyOrder(t *testing.T, what string, got, want []string) {
	t.Helper()
	sameLines(t, what, slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want)))
}

// shows fails the test unless each phrase is within a line of a tool's output, however that is padded.
func shows(t *testing.T, output []string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !slices.ContainsFunc(output, func(line string) bool {
			return strings.Contains(" "+strings.Join(strings.Fields(line), " ")+" ", " "+phrase+" ")
		}) {
			t.Errorf("no line has %q:\n%s", phrase, text(output))
		}
	}
}

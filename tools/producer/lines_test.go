package producer

import (
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

const tooLong = "<too long>"

func readAll(t *testing.T, input io.Reader, limit int) []string {
	t.Helper()
	var lines []string
	for reader := newLineReader(input, limit); ; {
		switch line, err := reader.next(); {
		case errors.Is(err, io.EOF):
			return lines
		case errors.Is(err, errLineTooLong):
			lines = append(lines, tooLong)
		case err != nil || line == nil:
			t.Fatalf("got %v, %v", line, err)
		default:
			lines = append(lines, string(line))
		}
	}
}

func TestOnlyLineEndsAreInterpreted(t *testing.T) {
	for input, want := range map[string][]string{
		"":                        nil,
		"\n\r\n":                  {"", ""},
		"a\rb\r\r\nc\r":           {"a\rb\r", "c\r"},
		"\ufeff \n\xff\x00\t":     {"\ufeff ", "\xff\x00\t"},
		"1234\r\n12345\nx\n12345": {"1234", tooLong, "x", tooLong},
		"1234567":                 {tooLong},
	} {
		if got := readAll(t, iotest.OneByteReader(strings.NewReader(input)), 4); !slices.Equal(got, want) {
			t.Errorf("%q gave %q, want %q", input, got, want)
		}
	}
}

func TestLinesAroundTheBufferAndTheLimit(t *testing.T) {
	const limit = 2 * readBufferBytes
	random := rand.New(rand.NewPCG(1, 2))
	var input strings.Builder
	var want []string
	for range 200 {
		line := strings.Repeat("x", max(0, random.IntN(4)*readBufferBytes+random.IntN(7)-3))
		input.WriteString(line + []string{"\n", "\r\n"}[random.IntN(2)])
		if len(line) > limit {
			line = tooLong
		}
		want = append(want, line)
	}
	if got := readAll(t, strings.NewReader(input.String()), limit); !slices.Equal(got, want) {
		t.Errorf("the %d lines read differ from the %d written", len(got), len(want))
	}
}

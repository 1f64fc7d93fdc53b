package perf

import (
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"strconv"

	"gregor/tools/cli"
)

// varietyBytes is more than any codec looks back, so that repeating the letters after it flatters none.
const varietyBytes = 8 << 20

// payloads are the values to send.
type payloads struct {
	nth     func(n int64) []byte
	largest int
}

func randomLetters(size int32, records int64) payloads {
	distinct := max(1, min(records, varietyBytes/int64(max(size, 1))))
	letters := make([]byte, distinct*int64(size))
	for i := range letters {
		letters[i] = 'A' + rand.N[byte](26)
	}
	return payloads{func(n int64) []byte { return letters[n%distinct*int64(size):][:size] }, int(size)}
}

func risingNumbers() payloads {
	return payloads{nth: func(n int64) []byte { return strconv.AppendInt(nil, n, 10) }}
}

// pickedFrom splits a file's bytes at a regular expression. A line may also end in CRLF.
func pickedFrom(file, delimiter string) (payloads, error) {
	if delimiter == `\n` || delimiter == "\n" {
		delimiter = `\r?\n`
	}
	separator, err := regexp.Compile(delimiter)
	if err != nil || separator.MatchString("") {
		return payloads{}, fmt.Errorf("--payload-delimiter %q is not a regular expression for some text; put a backslash before any of .|*+?()[]{}^$", delimiter)
	}
	path, err := cli.FindFile(file)
	if err != nil {
		return payloads{}, err
	}
	content, err := os.ReadFile(path)
	if err != nil {
		return payloads{}, err
	}
	texts := separator.Split(string(content), -1)
	if texts[len(texts)-1] == "" {
		texts = texts[:len(texts)-1]
	}
	if len(texts) == 0 {
		return payloads{}, fmt.Errorf("%s is empty; put the values to send in it", file)
	}
	values := make([][]byte, len(texts))
	p := payloads{nth: func(int64) []byte { return values[rand.N(len(values))] }}
	for i, text := range texts {
		values[i], p.largest = []byte(text), max(p.largest, len(text))
	}
	return p, nil
}

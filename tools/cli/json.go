package cli

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"reflect"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ReadJSON decodes a file that a person may have written. Fields that T lacks are ignored, as by Kafka.
func ReadJSON[T any](name string) (value T, err error) {
	path, err := FindFile(name)
	if err != nil {
		return value, err
	}
	content, err := os.ReadFile(path)
	if err == nil {
		content, _, err = transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), content)
	}
	switch {
	case err != nil:
		return value, err
	case len(bytes.TrimSpace(content)) == 0:
		return value, fmt.Errorf("%s is empty; it should hold JSON", name)
	case bytes.IndexByte(content, 0) >= 0:
		return value, fmt.Errorf("%s holds NUL bytes; save it as UTF-8 text", name)
	}
	lineAt := func(offset int64) string {
		return fmt.Sprintf("%s:%d", name, bytes.Count(content[:offset], []byte("\n"))+1)
	}
	err = json.Unmarshal(content, &value)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		at := max(syntax.Offset-1, 0)
		rest, _, _ := strings.Cut(string(content[at:]), "\n")
		return value, fmt.Errorf("%s: not JSON from %.30q on (%w); it takes straight double quotes, no comments and no comma before a closing bracket",
			lineAt(at), strings.TrimSuffix(rest, "\r"), err)
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		what := "the file"
		if mismatch.Field != "" {
			what = fmt.Sprintf("%q", mismatch.Field[strings.LastIndexByte(mismatch.Field, '.')+1:])
		}
		return value, fmt.Errorf("%s: %s has a JSON %s where it takes %s", lineAt(mismatch.Offset), what, mismatch.Value, describeType(mismatch.Type))
	}
	decoder := json.NewDecoder(bytes.NewReader(content))
	if key := repeatedKey(decoder); key != "" {
		return value, fmt.Errorf("%s: %q is twice in one object; keep one", lineAt(decoder.InputOffset()), key)
	}
	return value, err
}

func describeType(t reflect.Type) string {
	switch t.Kind() {
	case reflect.Struct, reflect.Map:
		return "an object in { }"
	case reflect.Slice:
		return "a list in [ ]"
	case reflect.String:
		return "text in double quotes"
	}
	return fmt.Sprintf("a whole number of up to %d bits, without quotes", t.Size()*8)
}

// repeatedKey walks one valid value, and stops at a key that Unmarshal would have merged with an earlier one.
func repeatedKey(decoder *json.Decoder) string {
	opening, _ := decoder.Token()
	if opening != json.Delim('{') && opening != json.Delim('[') {
		return ""
	}
	for seen := map[string]bool{}; decoder.More(); {
		if opening == json.Delim('{') {
			token, _ := decoder.Token()
			key := strings.ToLower(fmt.Sprint(token))
			if seen[key] && key != "" {
				return key
			}
			seen[key] = true
		}
		if key := repeatedKey(decoder); key != "" {
			return key
		}
	}
	_, _ = decoder.Token()
	return ""
}

// JSON returns a value as one line of JSON, with its line end.
func JSON[T any](value T) string {
	var line strings.Builder
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		panic(err) // only the tools' own plain types come here
	}
	return line.String()
}

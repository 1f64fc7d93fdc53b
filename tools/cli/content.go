package cli

import (
	"encoding/json"
	"unicode/utf8"
)

// Content is a user's bytes in JSON: null, a string if they are text, and otherwise {"base64": ...}, so that none is lost.
type Content []byte

// MarshalJSON implements json.Marshaler.
func (c Content) MarshalJSON() ([]byte, error) {
	switch {
	case c == nil:
		return []byte("null"), nil
	case utf8.Valid(c):
		return json.Marshal(string(c))
	}
	return json.Marshal(map[string][]byte{"base64": c})
}

package protocol

import (
	"bytes"
	"reflect"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// A shape is the wire layout of a structure, without its tagged fields: enough to walk it without decoding it.
type shape []field

type field struct {
	kind fieldKind
	// width is the size of a fixed field, or of each number in a list of them.
	width   int
	element shape // of a list of structures
}

type fieldKind uint8

const (
	fixedField fieldKind = iota
	textField
	bytesField
	numberList
	textList
	structList
)

// shapes has a function for each served key and version, which learns the shape when it is first needed.
var shapes = func() (byKey [kmsg.MaxKey + 1][]func() shape) {
	for api := range APIs() {
		for version := range max(api.MaxVersion, api.BrokerVersion) + 1 {
			byKey[api.Key] = append(byKey[api.Key], sync.OnceValue(func() shape {
				message := api.Key.Request()
				message.SetVersion(version)
				return learner{message}.structure(reflect.ValueOf(message).Elem())
			}))
		}
	}
	return byKey
}()

// learner finds a request's shape by changing one field at a time and watching how kmsg's encoding
// changes. kmsg does not export its definitions, and a copy of them here could drift from the decoder that it guards.
type learner struct{ message kmsg.Request }

func (l learner) structure(v reflect.Value) (s shape) {
	v.Addr().Interface().(interface{ Default() }).Default()
	for info, value := range v.Fields() {
		if info.Type == reflect.TypeFor[kmsg.Tags]() || info.Name == "Version" && v.Addr().Interface() == l.message {
			continue
		}
		switch f, inPlace := l.field(value); {
		case !inPlace:
		case f.kind == fixedField && len(s) > 0 && s[len(s)-1].kind == fixedField:
			s[len(s)-1].width += f.width
		default:
			s = append(s, f)
		}
	}
	return s
}

// field reports false for a field that is tagged, or absent from this version.
func (l learner) field(v reflect.Value) (f field, inPlace bool) {
	defer v.SetZero()
	t := v.Type()
	switch {
	case t.Kind() == reflect.Struct: // in the requests that are served, always tagged
		return f, false
	case isFixed(t):
		// A tagged field is left out at its default.
		usual, zero, one := l.message.AppendTo(nil), l.encodeWith(v, 0), l.encodeWith(v, 1)
		return field{kind: fixedField, width: int(t.Size())}, len(usual) == len(zero) && len(zero) == len(one) && !bytes.Equal(zero, one)
	}
	// A tagged field grows by its tag as well when it is first set.
	v.SetZero()
	none, one, two := len(l.message.AppendTo(nil)), len(l.encodeWith(v, 1)), len(l.encodeWith(v, 2))
	switch {
	case one == none || one-none != two-one:
		return f, false
	case t.Kind() != reflect.Slice:
		f.kind = textField
	case t.Elem().Kind() == reflect.Uint8:
		f.kind = bytesField
	case isFixed(t.Elem()):
		f.kind, f.width = numberList, int(t.Elem().Size())
	case t.Elem().Kind() == reflect.Struct:
		f.kind, f.element = structList, l.structure(v.Index(0))
	default:
		f.kind = textList
	}
	return f, true
}

func isFixed(t reflect.Type) bool {
	return t.Kind() <= reflect.Float64 || t.Kind() == reflect.Array
}

// encodeWith encodes the message with v set to n, or to something of length n.
func (l learner) encodeWith(v reflect.Value, n int) []byte {
	switch v.Kind() {
	case reflect.Bool:
		v.SetBool(n != 0)
	case reflect.Array:
		return l.encodeWith(v.Index(0), n)
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		return l.encodeWith(v.Elem(), n)
	case reflect.String:
		v.SetString(string(make([]byte, n)))
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), n, n))
	default:
		v.Set(reflect.ValueOf(n).Convert(v.Type()))
	}
	return l.message.AppendTo(nil)
}

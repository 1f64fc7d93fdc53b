package conf

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// kind is a set of values that a setting may take.
type kind struct {
	typ      Type
	expects  string // names the set, in errors and in the manual
	verbatim bool   // free text, from which no comment can be stripped
	choices  bool   // fixed words, which parse accepts in any case

	// parse returns a value's canonical form, or says what is wrong with it.
	parse func(text string) (string, error)
}

var (
	freeText  = kind{typ: TypeString, expects: "text", verbatim: true, parse: asWritten}
	password  = kind{typ: TypePassword, expects: "text", verbatim: true, parse: asWritten}
	word      = kind{typ: TypeString, expects: "a name", parse: asWritten}
	className = kind{typ: TypeClass, expects: "a class name", parse: asWritten}
	list      = kind{typ: TypeList, expects: "a list", parse: func(text string) (string, error) {
		return strings.Join(SplitList(text), ","), nil
	}}

	boolean = oneOf("true", "false").as(TypeBoolean)

	anyShort        = integer(TypeShort, math.MinInt16, math.MaxInt16)
	anyInt          = intFrom(math.MinInt32)
	anyLong         = longFrom(math.MinInt64)
	copies          = integer(TypeShort, 1, math.MaxInt16)
	partitionCount  = integer(TypeInt, 1, MaxPartitionsPerRequest)
	portNumber      = integer(TypeInt, 0, math.MaxUint16)
	segmentSize     = intFrom(14) // the smallest record of format v0
	anyDouble       = double(math.Inf(-1), math.Inf(1))
	cleanupPolicy   = listOf("delete", "compact")
	compressionType = oneOf("producer", "uncompressed", "gzip", "snappy", "lz4", "zstd")
	timestampType   = oneOf("CreateTime", "LogAppendTime")

	kafkaVersion      = matching(TypeString, "a Kafka version such as 2.8", `^\d+(\.\d+){1,3}(-IV\d+)?$`)
	throttledReplicas = matching(TypeList, "* or partition:broker pairs", `^(\*|(\d+:\d+)?(\s*,\s*(\d+:\d+)?)*)$`)
)

func asWritten(text string) (string, error) { return text, nil }

// SplitList splits at commas, and drops white space and empty items.
func SplitList(text string) []string {
	var items []string
	for item := range strings.SplitSeq(text, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

// as changes the type that DescribeConfigs reports.
func (k kind) as(typ Type) kind {
	k.typ = typ
	return k
}

// simple makes a kind whose only complaint is what it expects.
func simple(typ Type, expects string, accept func(text string) (string, bool)) kind {
	return kind{typ: typ, expects: expects, parse: func(text string) (string, error) {
		if value, ok := accept(text); ok {
			return value, nil
		}
		return "", errors.New("expected " + expects)
	}}
}

// checkedBy makes a kind of the strings for which parse succeeds.
func checkedBy[T any](expects string, parse func(string) (T, error)) kind {
	return kind{typ: TypeString, expects: expects, parse: func(text string) (string, error) {
		_, err := parse(text)
		return text, err
	}}
}

// optional lets the value be empty, which leaves the setting unset.
func (k kind) optional() kind {
	parse := k.parse
	k.parse = func(text string) (string, error) {
		if text == "" {
			return "", nil
		}
		return parse(text)
	}
	return k
}

func intFrom(least int64) kind  { return integer(TypeInt, least, math.MaxInt32) }
func longFrom(least int64) kind { return integer(TypeLong, least, math.MaxInt64) }

func integer(typ Type, least, most int64) kind {
	expects := fmt.Sprintf("a whole number from %d to %d", least, most)
	switch {
	case least == math.MinInt64:
		expects = "a whole number"
	case most == math.MaxInt64:
		expects = fmt.Sprintf("a whole number, %d or more", least)
	}
	return simple(typ, expects, func(text string) (string, bool) {
		n, err := strconv.ParseInt(text, 10, 64)
		return strconv.FormatInt(n, 10), err == nil && least <= n && n <= most
	})
}

// nonZero is for limits where any negative number means none, and 0 is more
// likely to be meant as that than as "nothing".
func (k kind) nonZero(negative string) kind {
	return simple(k.typ, "a positive whole number, or -1 for "+negative, func(text string) (string, bool) {
		value, err := k.parse(text)
		if strings.HasPrefix(value, "-") {
			value = "-1"
		}
		return value, err == nil && value != "0"
	})
}

func double(least, most float64) kind {
	expects := fmt.Sprintf("a number from %g to %g", least, most)
	if math.IsInf(most, 1) {
		expects = "a number"
	}
	return simple(TypeDouble, expects, func(text string) (string, bool) {
		n, err := strconv.ParseFloat(text, 64)
		return text, err == nil && least <= n && n <= most
	})
}

func matching(typ Type, expects, pattern string) kind {
	re := regexp.MustCompile(pattern)
	return simple(typ, expects, func(text string) (string, bool) { return text, re.MatchString(text) })
}

func oneOf(choices ...string) kind {
	last := len(choices) - 1
	k := simple(TypeString, strings.Join(choices[:last], ", ")+" or "+choices[last], func(text string) (string, bool) {
		i := slices.IndexFunc(choices, func(choice string) bool { return strings.EqualFold(choice, text) })
		return choices[max(i, 0)], i >= 0
	})
	k.choices = true
	return k
}

func listOf(choices ...string) kind {
	item := oneOf(choices...)
	k := simple(TypeList, item.expects+", or several with commas between", func(text string) (string, bool) {
		items := SplitList(text)
		for i := range items {
			var err error
			if items[i], err = item.parse(items[i]); err != nil {
				return "", false
			}
		}
		return strings.Join(items, ","), true
	})
	k.choices = true
	return k
}

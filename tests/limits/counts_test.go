package limits_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"gregor/tests/internal/probe"
)

// Under the cap a request may have 125,000 elements.
const (
	manyElements    = 120_000
	tooManyElements = 130_000
)

// list is a request cut open at one of its arrays, or at its tags.
type list struct {
	name                string
	head, element, tail []byte
	appendCount         func([]byte, int) []byte
}

// frame claims one count and holds another.
func (l list) frame(claimed, held int) []byte {
	frame := slices.Concat(l.appendCount(slices.Clone(l.head), claimed), bytes.Repeat(l.element, held), l.tail)
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-4))
	return frame
}

// scaled allows for the one request that may have more elements.
func (l list) scaled(elements int) int {
	if strings.HasPrefix(l.name, "UpdateMetadata") {
		return 4 * elements
	}
	return elements
}

// listsOf finds every array of a request, however deep, by seeing where its encoding changes.
func listsOf(key, version int16) (lists []list) {
	request := kmsg.RequestForKey(key)
	if produce, ok := request.(*kmsg.ProduceRequest); ok {
		produce.Acks = 1
	}
	name := fmt.Sprintf("%s v%d ", kmsg.NameForKey(key), version)
	if frame := frameOf(version, request); request.IsFlexible() {
		tags := func(b []byte, n int) []byte { return kbin.AppendUvarint(b, uint32(n)) }
		lists = append(lists, list{name + "tags", frame[:len(frame)-1], []byte{99, 0}, nil, tags})
	}
	countBytes, appendCount := 4, kbin.AppendArrayLen
	if request.IsFlexible() {
		countBytes, appendCount = 1, kbin.AppendCompactArrayLen
	}
	var walk func(reflect.Value)
	walk = func(structure reflect.Value) {
		for field, v := range structure.Fields() {
			if v.Kind() != reflect.Slice || v.Type().Elem().Kind() == reflect.Uint8 {
				continue
			}
			v.Set(reflect.MakeSlice(v.Type(), 2, 2))
			two := frameOf(version, request)
			v.SetLen(1)
			if one := frameOf(version, request); len(one) < len(two) {
				end := 5
				for one[end-1] == two[end-1] {
					end++
				}
				next := end + len(two) - len(one)
				lists = append(lists, list{name + field.Name, one[:end-countBytes], one[end:next], one[next:], appendCount})
				if v.Index(0).Kind() == reflect.Struct {
					walk(v.Index(0))
				}
			}
			v.SetZero()
		}
	}
	walk(reflect.ValueOf(request).Elem())
	return lists
}

// servedLists returns the lists of every API that the broker advertises, at its oldest and its newest version.
func servedLists(t *testing.T, p *process) (oldest, newest []list) {
	for _, api := range probe.Ask[*kmsg.ApiVersionsResponse](probe.Dial(t, p.addr), 0, kmsg.NewPtrApiVersionsRequest()).ApiKeys {
		oldest, newest = append(oldest, listsOf(api.ApiKey, api.MinVersion)...), append(newest, listsOf(api.ApiKey, api.MaxVersion)...)
	}
	return oldest, newest
}

func sendAbsurdCounts(t *testing.T, p *process) {
	oldest, newest := servedLists(t, p)
	var clients errgroup.Group
	clients.SetLimit(32)
	for _, l := range slices.Concat(oldest, newest) {
		clients.Go(func() error {
			tooMany := l.scaled(tooManyElements)
			if len(l.element) == 4 && (strings.HasPrefix(l.name, "LeaderAndISR") || strings.HasPrefix(l.name, "UpdateMetadata")) {
				tooMany *= 32 // so many replica ids count as one element
			}
			for _, c := range [][2]int{{math.MaxInt32 - 1, 1}, {10_000 * len(l.element), 9999}, {tooMany, tooMany}} {
				if p.outcome(t, l.name, l.frame(c[0], c[1])) != nil {
					t.Errorf("%s was answered, claiming %d elements and holding %d", l.name, c[0], c[1])
				}
			}
			return nil
		})
	}
	_ = clients.Wait()
	p.expectInLog(t, 0, "request.max.elements")
}

func sendLargestCounts(t *testing.T, p *process) {
	_, lists := servedLists(t, p)
	var clients errgroup.Group
	var answered atomic.Int32
	clients.SetLimit(16)
	for _, l := range lists {
		clients.Go(func() error {
			// The limits on size and weight refuse some of these, so the largest that passes is sought.
			for n := l.scaled(manyElements); n > 1000; n /= 2 {
				if p.outcome(t, l.name, l.frame(n, n)) != nil {
					answered.Add(1)
					break
				}
			}
			return nil
		})
	}
	if _ = clients.Wait(); int(answered.Load()) < len(lists)*9/10 {
		t.Errorf("only %d of %d lists were answered at any size", answered.Load(), len(lists))
	}
}

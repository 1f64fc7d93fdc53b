package acl

import (
	"iter"
	"slices"
	"strings"
)

// trie maps names to values. Nil is the empty one. A change copies the nodes on the way to
// its name and shares the rest, so a trie that has been published is read without a lock.
type trie[V any] struct {
	label    string // what this node adds to its parent's name
	value    *V
	initials string // of the children's labels
	children []*trie[V]
	// draft is that in which the node was made. Until it is published, the node may change in place.
	draft draft
}

// draft numbers one round of changes.
type draft uint64

// step returns the child on the way to a name and what remains of the name, or nil.
func (t *trie[V]) step(name string) (*trie[V], string) {
	if name != "" {
		if i := strings.IndexByte(t.initials, name[0]); i >= 0 {
			if rest, ok := strings.CutPrefix(name, t.children[i].label); ok {
				return t.children[i], rest
			}
		}
	}
	return nil, name
}

func (t *trie[V]) get(name string) *V {
	for t != nil && name != "" {
		t, name = t.step(name)
	}
	if t == nil {
		return nil
	}
	return t.value
}

// prefixesOf yields the values of a name's prefixes, itself among them.
func (t *trie[V]) prefixesOf(name string) iter.Seq[*V] {
	return func(yield func(*V) bool) {
		for node, rest := t, name; node != nil; node, rest = node.step(rest) {
			if node.value != nil && !yield(node.value) {
				return
			}
		}
	}
}

// under yields the values of the names that start with prefix.
func (t *trie[V]) under(prefix string) iter.Seq[*V] {
	return func(yield func(*V) bool) { t.walk(prefix, yield) }
}

func (t *trie[V]) walk(prefix string, yield func(*V) bool) (more bool) {
	if t == nil {
		return true
	}
	if prefix == "" && t.value != nil && !yield(t.value) {
		return false
	}
	for _, child := range t.children {
		shared := min(len(prefix), len(child.label))
		if prefix[:shared] == child.label[:shared] && !child.walk(prefix[shared:], yield) {
			return false
		}
	}
	return true
}

// with returns a trie in which a name has this value, or with nil has none.
func (t *trie[V]) with(d draft, name string, value *V) *trie[V] {
	t = t.editable(d)
	if name == "" {
		t.value = value
		return t
	}
	i := strings.IndexByte(t.initials, name[0])
	if i < 0 {
		if value != nil {
			t.initials, t.children = t.initials+name[:1], append(t.children, &trie[V]{label: name, value: value, draft: d})
		}
		return t
	}
	child := t.children[i].splitFor(d, name)
	child = child.with(d, name[len(child.label):], value)
	switch {
	case child.value != nil || len(child.children) > 1:
		t.children[i] = child
	case len(child.children) == 1:
		t.children[i] = child.children[0].editable(d)
		t.children[i].label = child.label + t.children[i].label
	default:
		t.initials, t.children = t.initials[:i]+t.initials[i+1:], slices.Delete(t.children, i, i+1)
	}
	return t
}

// splitFor returns a node to take t's place, whose label is a prefix of name.
func (t *trie[V]) splitFor(d draft, name string) *trie[V] {
	shared := 0
	for shared < min(len(name), len(t.label)) && name[shared] == t.label[shared] {
		shared++
	}
	if shared == len(t.label) {
		return t
	}
	below := t.editable(d)
	below.label = t.label[shared:]
	return &trie[V]{label: name[:shared], initials: below.label[:1], children: []*trie[V]{below}, draft: d}
}

func (t *trie[V]) editable(d draft) *trie[V] {
	if t == nil {
		return &trie[V]{draft: d}
	}
	if t.draft == d {
		return t
	}
	return &trie[V]{t.label, t.value, t.initials, slices.Clone(t.children), d}
}

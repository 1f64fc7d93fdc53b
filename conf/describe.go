package conf

import (
	"slices"
	"strconv"
	"strings"
)

// Source says where a value comes from, by the numbers of DescribeConfigs.
type Source int8

// The sources that Gregor has.
const (
	SourceTopic          Source = 1
	SourceDynamicBroker  Source = 2
	SourceDynamicCluster Source = 3
	SourceStaticBroker   Source = 4
	SourceDefault        Source = 5
)

// Type is a setting's type, by the numbers of DescribeConfigs.
type Type int8

// Kafka's types.
const (
	TypeBoolean Type = iota + 1
	TypeString
	TypeInt
	TypeShort
	TypeLong
	TypeDouble
	TypeList
	TypeClass
	TypePassword
)

// Entry is one setting as DescribeConfigs reports it.
type Entry struct {
	Name      string
	Value     *string // nil if unset or sensitive
	Source    Source
	Type      Type
	ReadOnly  bool
	Sensitive bool
	Doc       string
	Synonyms  []Synonym // the values that compete for this setting, the winner first
}

// Synonym is one candidate for an entry's value.
type Synonym struct {
	Name   string
	Value  *string
	Source Source
}

// Describe lists the broker's settings by name. The id, directories and
// listeners are taken from b's fields, and so show what the broker filled in.
func (b *Broker) Describe() []Entry {
	id := strconv.Itoa(int(b.ID))
	actual := map[string]string{
		"broker.id":            id,
		"node.id":              id,
		"log.dirs":             strings.Join(b.LogDirs, ","),
		"listeners":            joinListeners(b.Listeners),
		"advertised.listeners": joinListeners(b.AdvertisedListeners),
		// Tools choose which requests to send by this, so it must not echo the file.
		"inter.broker.protocol.version": protocolVersion,
	}
	var entries []Entry
	for _, s := range slices.Concat(brokerTable.settings, dynamicOnlyTable.settings) {
		a, source, given := b.lookup(s.name)
		if !given && (s.inert == retired || dynamicOnlyTable.find(s.name) != nil) {
			continue
		}
		e := s.entry()
		e.ReadOnly = !s.changesLive()
		e.Synonyms = b.synonyms([]synonym{{name: s.name}})
		if heir := inheritor(s.name); heir != nil {
			e.Synonyms = b.synonyms(heir.inherits)
		}
		switch {
		case given:
			e.Source, e.Value = source, a.shown()
		case s.def != "" || s.kind.typ == TypeList:
			e.Value = new(s.def)
		}
		if value, ok := actual[s.name]; ok {
			e.Value = &value
			e.Synonyms = []Synonym{{s.name, e.Value, e.Source}}
		}
		entries = append(entries, e)
	}
	return sortedByName(entries)
}

// DescribeCluster lists by name the dynamic settings that all brokers share.
func (b *Broker) DescribeCluster() []Entry {
	var entries []Entry
	for name, a := range b.cluster {
		s := brokerSetting(name)
		e := s.entry()
		e.Source, e.Value, e.ReadOnly = SourceDynamicCluster, a.shown(), !s.changesLive()
		e.Synonyms = []Synonym{{name, e.Value, e.Source}}
		entries = append(entries, e)
	}
	return sortedByName(entries)
}

// DescribeTopic lists by name the settings of a topic that has these overrides.
func (b *Broker) DescribeTopic(overrides map[string]string) []Entry {
	var entries []Entry
	for _, s := range topicTable.settings {
		e := s.entry()
		e.Value, e.Synonyms = new(b.inherited(s)), b.synonyms(s.inherits)
		if value, ok := overrides[s.name]; ok {
			e.Value = &value
			e.Synonyms = slices.Insert(e.Synonyms, 0, Synonym{s.name, e.Value, SourceTopic})
		}
		if len(e.Synonyms) > 0 {
			e.Source = e.Synonyms[0].Source
		}
		entries = append(entries, e)
	}
	return sortedByName(entries)
}

func (s *setting) entry() Entry {
	e := Entry{Name: s.name, Source: SourceDefault, Type: s.kind.typ, Sensitive: s.kind.typ == TypePassword, Doc: s.doc}
	if s.inert != "" {
		e.Doc = "No effect: " + s.inert + "."
	}
	return e
}

// synonyms lists the values given to these broker settings, then their defaults.
func (b *Broker) synonyms(names []synonym) []Synonym {
	var given, defaults []Synonym
	for _, from := range names {
		for _, l := range b.layers() {
			if a, ok := l.values[from.name]; ok {
				given = append(given, Synonym{from.name, a.shown(), l.source})
			}
		}
		if def := brokerSetting(from.name).def; def != "" {
			defaults = append(defaults, Synonym{from.name, &def, SourceDefault})
		}
	}
	return append(given, defaults...)
}

// shown returns the value that clients may see.
func (a assignment) shown() *string {
	if a.secret {
		return nil
	}
	return &a.value
}

func joinListeners(listeners []Listener) string {
	texts := make([]string, len(listeners))
	for i, l := range listeners {
		texts[i] = l.String()
	}
	return strings.Join(texts, ",")
}

func sortedByName(entries []Entry) []Entry {
	slices.SortFunc(entries, func(a, b Entry) int { return strings.Compare(a.Name, b.Name) })
	return entries
}

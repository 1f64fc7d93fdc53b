package conf

import (
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// Keys that only ZooKeeper holds, and no file.
const (
	LeaderThrottledRate   = "leader.replication.throttled.rate"
	FollowerThrottledRate = "follower.replication.throttled.rate"
	BrokerDrained         = "broker.drained"
)

var dynamicOnlyTable = newTable(nil, []setting{
	{name: LeaderThrottledRate, kind: longFrom(0), doc: "Bytes a second that this broker's throttled replicas may send."},
	{name: FollowerThrottledRate, kind: longFrom(0), doc: "Bytes a second that this broker's throttled replicas may fetch."},
	{name: BrokerDrained, kind: boolean, doc: "Whether this broker is being removed, and so is given no new replicas. Not a Kafka setting."},
})

// Dynamic is the settings that ZooKeeper holds for a broker. Its own beat those
// of the cluster, and both beat those that it was started with.
type Dynamic struct {
	Own, Cluster map[string]string
	// Unreadable says why either could not be read.
	Unreadable error
}

// With returns a copy of the settings that a broker was started with, under the dynamic
// ones. Its Notices are about those alone. If one that counts is bad, every Topic
// is as for a bad override, since that value may have asked to keep the records.
func (b *Broker) With(dynamic Dynamic) *Broker {
	live := *b
	live.Notices = nil
	if dynamic.Unreadable != nil {
		live.doubt(dynamic.Unreadable)
	}
	live.own, live.cluster = live.admit(dynamic.Own), live.admit(dynamic.Cluster)
	if IsDrained(dynamic.Own) {
		live.Notices = append(live.Notices, Notice{Warning: true, Text: "this broker is drained, and is given no new replicas; gregor drain --undo reverses that"})
	}
	return &live
}

func (b *Broker) doubt(err error) {
	b.inDoubt = true
	b.Notices = append(b.Notices, Notice{Warning: true, Text: fmt.Sprintf("this broker deletes no records until its dynamic settings are repaired: %v", err)})
}

// admit checks what is stored. Apache Kafka may have left keys that only it can change live.
func (b *Broker) admit(stored map[string]string) assignments {
	admitted := assignments{}
	for _, key := range slices.Sorted(maps.Keys(stored)) {
		s := brokerSetting(key)
		if s != nil && storeLocation.MatchString(key) {
			if err := b.CheckStoreLocation(key, stored[key]); err != nil {
				b.Notices = append(b.Notices, Notice{Warning: true, Text: fmt.Sprintf("a dynamic setting is ignored: %v", err)})
				continue
			}
		}
		if s == nil || !s.changesLive() {
			b.Notices = append(b.Notices, Notice{Warning: true, Text: fmt.Sprintf("the dynamic setting %.100q is ignored; remove it with kafka-configs.sh --zookeeper", key)})
			if s == nil || s.inert == "" {
				continue
			}
		}
		switch a, err := s.check(assignment{text: strings.TrimSpace(stored[key])}); {
		case err == nil:
			admitted[key] = a
		case s.isTopicDefault():
			b.doubt(err)
		case s.changesLive():
			b.Notices = append(b.Notices, Notice{Warning: true, Text: err.Error()})
		}
	}
	return admitted
}

// ValidateDynamic checks settings before they are stored for one broker, or for the whole cluster.
func ValidateDynamic(settings map[string]string, wholeCluster bool) error {
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		s := brokerSetting(key)
		switch {
		case s == nil:
			return unknownBrokerSetting(key)
		case storeLocation.MatchString(key):
		case s.inert != "":
			return fmt.Errorf("%s would have no effect (%s); leave it out", key, s.inert)
		case strings.Contains(key, "ssl.key") || strings.Contains(key, "ssl.truststore"):
			return fmt.Errorf("%s cannot change while a broker runs; replace the store's file, which the broker reads again by itself", key)
		case !s.changesLive() && inheritor(key) != nil:
			return fmt.Errorf("%s cannot change while a broker runs; set %s instead", key, inheritor(key).inherits[0].name)
		case !s.changesLive():
			return fmt.Errorf("%s cannot change while a broker runs; set it in server.properties and restart the broker", key)
		case key == BrokerDrained && wholeCluster:
			return fmt.Errorf("%s cannot be the default of all brokers; name one", key)
		}
		if err := s.checkForStorage(settings[key]); err != nil {
			return err
		}
	}
	return nil
}

// storeLocation matches the keys that Kafka's users set to the path in use, to have the file read again.
// Here that happens anyway, so they are accepted for the sake of the scripts that renew certificates.
var storeLocation = regexp.MustCompile(`^listener\.name\.([\w-]+)\.ssl\.(key|trust)store\.location$`)

// CheckStoreLocation refuses a dynamic setting that would move a listener's store to another file. It passes any other key.
func (b *Broker) CheckStoreLocation(key, path string) error {
	match := storeLocation.FindStringSubmatch(key)
	if match == nil {
		return nil
	}
	listener := b.SSL[strings.ToUpper(match[1])]
	store := listener.Keystore
	if match[2] == "trust" {
		store = listener.Truststore
	}
	switch {
	case store.Path == "":
		return fmt.Errorf("%s: this broker has no such listener with such a file; set it in server.properties and restart the broker", key)
	case filepath.Clean(strings.TrimSpace(path)) != filepath.Clean(store.Path):
		return fmt.Errorf("%s cannot move while a broker runs; replace %q, which the broker reads again by itself", key, store.Path)
	}
	return nil
}

// IsDrained reports whether a broker with these settings of its own is being removed.
func IsDrained(own map[string]string) bool {
	return strings.EqualFold(strings.TrimSpace(own[BrokerDrained]), "true")
}

// IsSecret reports whether a broker's setting may hold a password. An unknown one may.
func IsSecret(key string) bool {
	s := brokerSetting(key)
	return s == nil || s.kind.typ == TypePassword
}

// brokerSetting finds a key as ZooKeeper must spell it, or returns nil.
func brokerSetting(key string) *setting {
	for _, t := range []*table{brokerTable, dynamicOnlyTable} {
		if s := t.find(key); s != nil && s.name == key {
			return s
		}
	}
	return nil
}

func unknownBrokerSetting(key string) error {
	meant := brokerTable.nearest(key)
	if s := topicSetting(key); s != nil && len(s.inherits) > 0 {
		meant = s.inherits[0].name
	} else if meant == "" {
		meant = dynamicOnlyTable.nearest(key)
	}
	return unknownSetting("broker", key, meant)
}

func (s *setting) changesLive() bool {
	return s.isTopicDefault() || dynamicOnlyTable.find(s.name) != nil || storeLocation.MatchString(s.name)
}

// isTopicDefault leaves out stand-ins such as log.retention.hours, which Kafka would not read from ZooKeeper either.
func (s *setting) isTopicDefault() bool {
	heir := inheritor(s.name)
	return s.inert == "" && heir != nil && heir.inherits[0].name == s.name
}

// layer is the values of a broker's settings that come from one source.
type layer struct {
	source Source
	values assignments
}

// layers returns the strongest first.
func (b *Broker) layers() []layer {
	return []layer{{SourceDynamicBroker, b.own}, {SourceDynamicCluster, b.cluster}, {SourceStaticBroker, b.given}}
}

// lookup returns the strongest value given to a setting.
func (b *Broker) lookup(name string) (assignment, Source, bool) {
	for _, l := range b.layers() {
		if a, ok := l.values[name]; ok {
			return a, l.source, true
		}
	}
	return assignment{}, SourceDefault, false
}

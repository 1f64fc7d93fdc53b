package conf

import (
	"fmt"
	"slices"
	"testing"
)

// describeEntry gives "value source type", then each synonym as name=value/source.
func describeEntry(e Entry) string {
	show := func(value *string) string {
		if value == nil {
			return "null"
		}
		return *value
	}
	text := fmt.Sprintf("%s %d %d", show(e.Value), e.Source, e.Type)
	for _, s := range e.Synonyms {
		text += fmt.Sprintf(" %s=%s/%d", s.Name, show(s.Value), s.Source)
	}
	return text
}

func wantEntries(t *testing.T, entries []Entry, want map[string]string) {
	t.Helper()
	for name, text := range want {
		i := slices.IndexFunc(entries, func(e Entry) bool { return e.Name == name })
		if i < 0 {
			t.Fatalf("%s is missing", name)
		}
		wantEqual(t, describeEntry(entries[i]), text)
	}
	for _, e := range entries {
		if e.Doc == "" || e.Sensitive != (e.Type == TypePassword) {
			t.Errorf("unexpected entry %+v", e)
		}
	}
}

func TestDescribeBroker(t *testing.T) {
	b := mustLoad(t, "num.partitions=03 # three\nlog.retention.minutes=5\nssl.key.password=x\ninter.broker.protocol.version=2.8\nlog.dirs=data")
	b.ID = 1001
	wantEntries(t, b.Describe(), map[string]string{
		"broker.id":                     "1001 5 3 broker.id=1001/5",
		"log.dirs":                      "/opt/gregor/data 4 2 log.dirs=/opt/gregor/data/4",
		"num.partitions":                "3 4 3 num.partitions=3/4 num.partitions=1/5",
		"delete.topic.enable":           "false 5 1 delete.topic.enable=false/5",
		"log.retention.ms":              "null 5 5 log.retention.minutes=5/4 log.retention.hours=168/5",
		"ssl.key.password":              "null 4 9 ssl.key.password=null/4",
		"inter.broker.protocol.version": "2.8-IV1 4 2 inter.broker.protocol.version=2.8-IV1/4",
	})
}

func TestDescribeTopic(t *testing.T) {
	b := mustLoad(t, "log.retention.hours=1\nlog.segment.bytes=100")
	wantEntries(t, b.DescribeTopic(pairs("segment.bytes=200 unknown=1")), map[string]string{
		"segment.bytes":         "200 1 3 segment.bytes=200/1 log.segment.bytes=100/4 log.segment.bytes=1073741824/5",
		"retention.ms":          "3600000 4 5 log.retention.hours=1/4 log.retention.hours=168/5",
		"cleanup.policy":        "delete 5 7 log.cleanup.policy=delete/5",
		"delete.retention.ms":   "86400000 5 5 log.cleaner.delete.retention.ms=86400000/5",
		"remote.storage.enable": "false 5 1",
	})
}

// Tools that copy a topic send back what they were told.
func TestDescribedTopicIsValid(t *testing.T) {
	described := map[string]string{}
	for _, e := range mustLoad(t, "log.retention.ms=-5\nlog.cleanup.policy=Delete").DescribeTopic(nil) {
		described[e.Name] = *e.Value
	}
	if err := ValidateTopic(described); err != nil {
		t.Error(err)
	}
}

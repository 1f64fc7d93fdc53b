package conf

import (
	"errors"
	"slices"
	"strings"
	"testing"
)

func TestDynamicSettingsBeatTheFile(t *testing.T) {
	static := mustLoad(t, "log.retention.hours=1\nlog.segment.bytes=100\nmin.insync.replicas=3")
	b := static.With(Dynamic{
		Own:     pairs("log.segment.bytes=300 leader.replication.throttled.rate=0"),
		Cluster: pairs("log.segment.bytes=200 log.retention.ms=5 leader.replication.throttled.rate=7 follower.replication.throttled.rate=9"),
	})
	topic, err := b.Topic(pairs("min.insync.replicas=2"))
	wantEqual(t, err, nil)
	wantEqual(t, []int64{int64(topic.SegmentBytes), topic.RetentionMs, int64(topic.MinInsyncReplicas)}, []int64{300, 5, 2})
	wantEqual(t, b.ReplicationRates(), ReplicationRates{Leader: 1, Follower: 9})
	wantEqual(t, static.ReplicationRates(), ReplicationRates{})

	wantEntries(t, b.Describe(), map[string]string{
		"log.segment.bytes": "300 2 3 log.segment.bytes=300/2 log.segment.bytes=200/3 log.segment.bytes=100/4 log.segment.bytes=1073741824/5",
	})
	wantEntries(t, b.DescribeTopic(nil), map[string]string{
		"retention.ms": "5 3 5 log.retention.ms=5/3 log.retention.hours=1/4 log.retention.hours=168/5",
	})
	wantEntries(t, b.DescribeCluster(), map[string]string{"log.segment.bytes": "200 3 3 log.segment.bytes=200/3"})
}

func TestWhatOnlyKafkaChangesLiveIsIgnoredAloud(t *testing.T) {
	b := mustLoad(t, "").With(Dynamic{Own: pairs("log.retention.hours=1 num.io.threads=4 listener.name.x.ssl.key.password=hush")})
	topic, _ := b.Topic(nil)
	wantEqual(t, topic.RetentionMs, 168*hourMs)
	wantEqual(t, len(b.Notices), 3)
	if slices.ContainsFunc(b.Notices, func(n Notice) bool { return strings.Contains(n.Text, "hush") }) {
		t.Errorf("a password is in %v", b.Notices)
	}
}

func TestBadDynamicDefaultDeletesNothing(t *testing.T) {
	for _, dynamic := range []Dynamic{{Cluster: pairs("log.retention.ms=1year")}, {Unreadable: errors.New("not JSON")}} {
		b := mustLoad(t, "unclean.leader.election.enable=true").With(dynamic)
		if topic, _ := b.Topic(nil); topic.Delete || topic.RetentionMs != -1 || topic.UncleanLeaderElection || len(b.Notices) != 1 {
			t.Errorf("under %+v a topic has %+v, with the notices %v", dynamic, topic, b.Notices)
		}
	}
}

func TestValidateDynamic(t *testing.T) {
	for setting, complaint := range map[string]string{
		"log.retention.hours=1":                  "set log.retention.ms instead",
		"retention.ms=1":                         "did you mean log.retention.ms?",
		"LOG.RETENTION.MS=1":                     "did you mean log.retention.ms?",
		"leader.replication.throttle.rate=1":     "did you mean leader.replication.throttled.rate?",
		"log.dirs=/data":                         "restart",
		"num.io.threads=4":                       "no effect",
		"min.insync.replicas=0":                  "from 1",
		"log.cleanup.policy=Compact":             `write it as "compact"`,
		"follower.replication.throttled.rate=1M": "whole number",
		"broker.drained=true":                    "name one",
	} {
		if err := ValidateDynamic(pairs(setting), true); err == nil || !strings.Contains(err.Error(), complaint) {
			t.Errorf("%s gave %v, want %q", setting, err, complaint)
		}
	}
}

// Tools offer to change whatever is not read-only.
func TestEntryIsReadOnlyUnlessItCanBeSet(t *testing.T) {
	for _, e := range mustLoad(t, "log.retention.ms=1\nlog.roll.ms=1\nlog.roll.jitter.ms=1\nlog.flush.interval.ms=1").Describe() {
		if e.Value != nil && e.ReadOnly != (ValidateDynamic(map[string]string{e.Name: *e.Value}, false) != nil) {
			t.Errorf("%s is read-only: %v", e.Name, e.ReadOnly)
		}
	}
}

package conf

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

// FuzzSettings gives a text, and for some a second one, to one of the parsers of this package.
func FuzzSettings(f *testing.F) {
	const module = plainLoginModule + ` required username="a\101" /* x */ password='${p}' user_b=c;`
	parsers := []struct {
		text, other string
		check       func(t *testing.T, text, other string)
	}{
		{"# c\na\\ b = c\\\n  \\u0041 \r\n=\nbare", "", checkProperties},
		{"listeners=IN://[::1]:1,SSL://h:2 # c\nlistener.security.protocol.map=IN:SASL_PLAINTEXT,SSL:PLAINTEXT\ninter.broker.listener.name=SSL\n" +
			"sasl.enabled.mechanisms=PLAIN\nlistener.name.in.plain.sasl.jaas.config=" + module, "KAFKA_LOG_RETENTION_HOURS=1", checkBroker},
		{"max.connections.per.ip.overrides=[::1]:5,10.0.0.1:2\nsuper.users=User:a;User:b\nlog.retention.ms=-1", "KAFKA_PORT=tcp://h:1", checkBroker},
		{"leader.replication.throttled.replicas", "0:1, 2:3", checkTopicSetting},
		{"cleanup.policy", "compact,delete", checkTopicSetting},
		{"// c\nKafkaServer {\n" + module + "\n};\nClient {};", "secret", checkJAAS},
		{`RULE:^CN=(?<n>.*?),OU=\/(.*)$/$2\$${n}/L, RULE:(.*)/$12/, DEFAULT`, "CN=a,OU=/b", checkPrincipalRules},
		{"a:1, [::1],b/kafka/", "", checkZooKeeperConnect},
		{"producer_byte_rate", "1.5E7", checkQuota},
	}
	for i, parser := range parsers {
		f.Add(uint8(i), parser.text, parser.other)
	}
	f.Fuzz(func(t *testing.T, parser uint8, text, other string) {
		// Files come through readText, which sees to both.
		if utf8.ValidString(text) && !strings.Contains(text, "\x00") {
			parsers[int(parser)%len(parsers)].check(t, text, other)
		}
	})
}

// escaped writes text so that none of it means anything to a properties file, or between JAAS's quotes.
func escaped(text, format string) string {
	var b strings.Builder
	for _, r := range text {
		if r < utf8.RuneSelf {
			fmt.Fprintf(&b, format, r)
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

func checkProperties(t *testing.T, text, _ string) {
	assignments, err := parseProperties("file", text)
	if err != nil {
		wantError(t, err, "file:")
	}
	for _, a := range assignments {
		if a.key == "" {
			continue
		}
		again, err := parseProperties("file", escaped(a.key, `\u%04x`)+"="+escaped(a.text, `\u%04x`))
		if err != nil || len(again) != 1 || again[0].key != a.key || again[0].text != a.text {
			t.Fatalf("%q=%q came back as %+v, with %v", a.key, a.text, again, err)
		}
	}
}

func checkBroker(t *testing.T, text, variable string) {
	if strings.HasPrefix(variable, "KAFKA_OPTS=") {
		return // it names a file to read
	}
	r := newReader(brokerTable)
	if r.layers.ReadConfig(strings.NewReader(required+text)) != nil || r.readEnviron([]string{variable}) != nil {
		return
	}
	b, err := r.broker(home)
	if err != nil {
		return
	}
	if !slices.ContainsFunc(b.AdvertisedListeners, func(l Listener) bool { return l.Name == b.InterBrokerListener }) {
		t.Fatalf("brokers are to use %s, of %v", b.InterBrokerListener, b.AdvertisedListeners)
	}
	for _, entry := range b.Describe() {
		if entry.Sensitive && entry.Value != nil {
			t.Fatalf("%s is described", entry.Name)
		}
	}
	if _, err := b.Topic(nil); err != nil {
		t.Fatalf("the broker's own defaults make no topic: %v", err)
	}
}

func checkTopicSetting(t *testing.T, key, value string) {
	b, err := New(map[string]string{"log.dirs": "/data", "zookeeper.connect": "zk"})
	if overrides := map[string]string{key: value}; err == nil && ValidateTopic(overrides) == nil {
		_, err = b.Topic(overrides)
		b.DescribeTopic(overrides)
	}
	if err != nil {
		t.Fatalf("%q=%q is accepted, and then cannot be used: %v", key, value, err)
	}
}

func checkJAAS(t *testing.T, text, property string) {
	sections, err := parseJAASFile("file", text, javaProperties{"p": strings.ToValidUTF8(property, "")})
	if err != nil {
		wantError(t, err, "file:")
	}
	modules, _ := parseJAASConfig("setting", text)
	quoted := func(text string) string { return `"` + escaped(text, `\%03o`) + `"` }
	for _, m := range slices.Concat(append(slices.Collect(maps.Values(sections)), modules)...) {
		written := quoted(m.class) + " optional"
		for name, value := range m.options {
			written += " " + quoted(name) + "=" + quoted(value)
		}
		if again, err := parseJAASConfig("setting", written+";"); err != nil || again[0].class != m.class || !maps.Equal(again[0].options, m.options) {
			t.Fatalf("%+v came back as %+v, with %v", m, again, err)
		}
	}
}

func checkPrincipalRules(t *testing.T, text, subject string) {
	rules, err := ParsePrincipalRules(text)
	if err != nil {
		return
	}
	want, err := rules.Name(subject)
	if err != nil {
		want = subject
	}
	// A DEFAULT at the end takes just the subjects that no rule does.
	if got, err := append(rules, principalRule{}).Name(subject); err != nil || got != want {
		t.Fatalf("%q is %q, and %q with a DEFAULT: %v", subject, want, got, err)
	}
}

func checkZooKeeperConnect(t *testing.T, text, _ string) {
	hosts, chroot, err := ParseZooKeeperConnect(text)
	if err != nil {
		return
	}
	if again, chrootAgain, err := ParseZooKeeperConnect(strings.Join(hosts, ",") + chroot); err != nil || !reflect.DeepEqual(again, hosts) || chrootAgain != chroot {
		t.Fatalf("%q and %q came back as %q and %q, with %v", hosts, chroot, again, chrootAgain, err)
	}
}

func checkQuota(t *testing.T, key, text string) {
	_, value, err := ParseQuota(key, text)
	if err != nil {
		return
	}
	if _, again, err := ParseQuota(key, FormatQuota(key, value)); err != nil || again != value {
		t.Fatalf("%s=%v came back as %v, with %v", key, value, again, err)
	}
}

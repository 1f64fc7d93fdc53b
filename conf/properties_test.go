package conf

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"
)

func TestFilesAsPeopleTypeThem(t *testing.T) {
	const plain = "broker.id=10\nlog.dirs=/data/kafka,/disk#2\nzookeeper.connect=a:1,b:2/k\nlisteners=PLAINTEXT://h:1\ndelete.topic.enable=true\n"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plain)
	if err != nil {
		t.Fatal(err)
	}
	replace := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(plain) }
	for name, content := range map[string]string{
		"plain":                  plain,
		"BOM":                    "\ufeff" + plain,
		"UTF-16":                 utf16,
		"CRLF":                   replace("\n", "\r\n"),
		"CR":                     replace("\n", "\r"),
		"colons":                 replace("=", ": "),
		"spaces for equals":      replace("=", " "),
		"padding":                replace("=", " \t= ", "\n", "  \n  ", ",", " , "),
		"no-break spaces":        replace("=", "\u00a0=\u00a0", "\n", "\u00a0\n\u3000"),
		"case":                   replace("true", "True", "broker.id", "Broker.ID", "PLAINTEXT", "plaintext"),
		"leading zero":           replace("=10", "=010"),
		"slash comments":         replace("\n", " //唯一标识\n"),
		"hash comments":          replace("\n", "\t# disk 1, http://x\n"),
		"comments in GBK":        replace("\n", " #\xce\xa8\xd2\xbb\n"),
		"escaped colons":         replace(":", `\:`),
		"continuation with CRLF": replace(",", ",\\\r\n    "),
		"backslash in a comment": "# C:\\users\\\n! more\n" + plain,
		"backslash at the end":   strings.TrimSpace(plain) + `\`,
	} {
		t.Run(name, func(t *testing.T) {
			b, err := Load(Sources{File: writeFile(t, content)})
			if err != nil {
				t.Fatal(err)
			}
			wantNotices(t, b.Notices)
			wantEqual(t, fmt.Sprintln(b.ID, b.LogDirs, b.ZooKeeper.Connect, b.Listeners, b.DeleteTopics),
				"10 [/data/kafka /disk#2] a:1,b:2/k [PLAINTEXT://h:1] true\n")
		})
	}
}

func TestReadProperties(t *testing.T) {
	got, err := ReadProperties(writeFile(t, "\ufeffKey.Case = a \r\npassword=p${w #1\nhome=${HOME}\npath=a\\\\\nempty\n====\nsign=\\u20ac\ntwice=1\ntwice=2"))
	if err != nil {
		t.Fatal(err)
	}
	wantEqual(t, got, map[string]string{
		"Key.Case": "a", "password": "p${w #1", "home": "${HOME}", "path": `a\`, "empty": "", "sign": "€", "twice": "2",
	})
}

// Whatever a file holds, the outcome is a one-line error or a broker that can be described.
func TestAnyFileGivesAnErrorOrABroker(t *testing.T) {
	var names []string
	for _, s := range brokerSettings {
		names = append(names, s.name)
	}
	piece := rapid.SampledFrom([]string{
		"", "0", "-1", "99", never, "true", "PLAINTEXT://", "a", "localhost", "0.0.0.0", "[::1]", ":", ",", "/", " #", "=", `\`, `\n`, `\u0000`, "\n", "\xff",
	})
	line := rapid.Custom(func(t *rapid.T) string {
		return rapid.SampledFrom(names).Draw(t, "key") + "=" + strings.Join(rapid.SliceOfN(piece, 0, 4).Draw(t, "value"), "")
	})
	for seed := range 1500 {
		content := required + strings.Join(rapid.SliceOfN(line, 1, 2).Example(seed), "\n")
		r := newReader(brokerTable)
		err := r.layers.ReadConfig(strings.NewReader(content))
		var b *Broker
		if err == nil {
			b, err = r.broker(home)
		}
		if err != nil {
			wantError(t, err)
			continue
		}
		if _, err := b.Topic(nil); err != nil || len(b.LogDirs) == 0 || len(b.AdvertisedListeners) == 0 || len(b.Describe()) == 0 {
			t.Fatalf("%q gave %+v and %v", content, b, err)
		}
	}
}

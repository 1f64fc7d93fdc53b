package conf

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "rewrite the tables of docs/configuration.md")

const (
	manualPath   = "../docs/configuration.md"
	manualMarker = "<!-- The rest is written by: go test ./conf -run TestManualIsCurrent -update -->\n"
)

func TestManualIsCurrent(t *testing.T) {
	content, err := os.ReadFile(manualPath)
	if err != nil {
		t.Fatal(err)
	}
	prose, tables, found := strings.Cut(string(content), manualMarker)
	if !found {
		t.Fatalf("%s lacks the line %q", manualPath, manualMarker)
	}
	switch want := manualTables(); {
	case *update:
		if err := os.WriteFile(manualPath, []byte(prose+manualMarker+want), 0o644); err != nil {
			t.Fatal(err)
		}
	case tables != want:
		t.Errorf("%s is stale; run: go test ./conf -run TestManualIsCurrent -update", manualPath)
	}
}

func manualTables() string {
	var page strings.Builder
	section := func(title, intro string, columns ...string) {
		fmt.Fprintf(&page, "\n## %s\n\n%s\n\n| %s |\n%s|\n", title, intro, strings.Join(columns, " | "), strings.Repeat("|---", len(columns)))
	}
	row := func(cells ...string) { fmt.Fprintf(&page, "| %s |\n", strings.Join(cells, " | ")) }
	honoured := func(t *table) {
		for _, s := range t.settings {
			if s.doc != "" {
				row(code(s.name), code(s.def), shortExpects(s.kind), markUp(s.doc))
			}
		}
	}
	grouped := func(t *table, groupOf func(*setting) string) {
		var groups []string
		names := map[string][]string{}
		for _, s := range t.settings {
			if group := groupOf(s); group != "" {
				if names[group] == nil {
					groups = append(groups, group)
				}
				names[group] = append(names[group], s.name)
			}
		}
		for _, group := range groups {
			row(markUp(group), code(slices.Sorted(slices.Values(names[group]))...))
		}
	}
	whyRefused := func(s *setting) string {
		if s.refusal == nil {
			return ""
		}
		return s.refusal.why
	}
	whyInert := func(s *setting) string {
		if s.refusal != nil {
			return ""
		}
		return s.inert
	}

	section("Broker settings", "`2^63-1` is Kafka's way to say never.", "Key", "Default", "Values", "Meaning")
	honoured(brokerTable)

	section("Topic settings", "Most mean the same as the broker setting that is their default. `remote.storage.enable=true` is refused.",
		"Key", "Default", "Values", "Broker setting, strongest first, or meaning")
	for _, s := range topicTable.settings {
		if s.doc != "" {
			var from []string
			for _, synonym := range s.inherits {
				from = append(from, synonym.name)
			}
			meaning := s.doc
			if len(from) > 0 {
				meaning = code(from...)
			}
			row(code(s.name), code(new(Broker).inherited(s)), shortExpects(s.kind), meaning)
		}
	}

	section("zookeeper.properties", "`bin/zookeeper-server-start.sh` reads these by the same rules. Apache ZooKeeper's tuning keys have no effect;\n"+
		"`server.N` lines, TLS and SASL stop the start.", "Key", "Default", "Values", "Meaning")
	honoured(zooKeeperServerTable)

	section("Settings that stop the start", "A value that asks for nothing, such as `false`, is accepted.", "Why", "Keys")
	grouped(brokerTable, whyRefused)

	section("Settings with no effect", "Keys behind `listener.name.X.` have no effect either.", "Why", "Broker keys")
	grouped(brokerTable, whyInert)
	page.WriteString("\n| Why | Topic keys |\n|---|---|\n")
	grouped(topicTable, whyInert)
	return page.String()
}

func code(words ...string) string {
	if words[0] == "" {
		return ""
	}
	return "`" + strings.ReplaceAll(strings.Join(words, "`, `"), never, "2^63-1") + "`"
}

func shortExpects(k kind) string {
	return strings.NewReplacer("a whole number from ", "", "a whole number, ", "", "a positive whole number", "1 or more",
		"2147483647", "2^31-1").Replace(k.expects)
}

var identifier = regexp.MustCompile(`\b[a-z]+(\.[a-z]+)+(\.[A-Z]\w+)?\b|__\w+|acks=\w+`)

func markUp(doc string) string { return identifier.ReplaceAllString(doc, "`$0`") }

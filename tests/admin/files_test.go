package admin

import (
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"gregor/tests/internal/probe"
)

// savedForms returns a file as editors, Notepad and PowerShell save it.
func savedForms(t *testing.T, text string) map[string]string {
	crlf := strings.ReplaceAll(text, "\n", "\r\n")
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	probe.Must(t, err)
	return map[string]string{"plain": text, "CRLF": crlf, "BOM": "\ufeff" + crlf, "UTF-16": utf16, "blank lines": "\n\n" + text + " \n\n"}
}

func TestFilesAreReadAsPeopleSaveThem(t *testing.T) {
	c := start(t, 1, nil)
	c.create("t", 0)
	for form, content := range savedForms(t, "{\n\t\"partitions\": [\n\t\t{\"replicas\": [ 0 ], \"partition\": 0, \"topic\": \"t\", \"note\": 1}\n\t]\n}\n") {
		c.save("plan.json", content)
		if out := c.tool("reassign-partitions $Z --verify --reassignment-json-file $DIR/plan.json").OK(t); !strings.Contains(out, "[t,0] completed") {
			t.Errorf("%s: got %q", form, out)
		}
	}
	for form, content := range savedForms(t, "# a week\nretention.ms = 604800000 \ncleanup.policy: compact,\\\n  delete\n") {
		c.save("t.properties", content)
		c.tool("configs $B --alter --topic t --add-config-file $DIR/t.properties").OK(t)
		probe.Equal(t, form, c.tool("configs $Z --describe --topic t").OK(t), "Configs for topic 't' are cleanup.policy=compact,delete,retention.ms=604800000\n")
		c.tool("configs $B --alter --topic t --delete-config cleanup.policy,retention.ms").OK(t)
	}
}

func TestAFaultyPlanIsRefusedWithItsCause(t *testing.T) {
	c := start(t, 1, nil)
	entry := func(fields string) string { return "{\"partitions\":[\n{\"topic\":\"t\"," + fields + "}]}" }
	const sound = `"partition":0,"replicas":[0]`
	for content, cause := range map[string]string{
		"":                           "is empty",
		"{\x00}\x00":                 "NUL bytes",
		"[]":                         "the file has a JSON array where it takes an object",
		`{"topics":[]}`:              "lists no partition",
		`{“partitions”:[]}`:          `plan.json:1: not JSON from "“partitions”:[]}" on`,
		`{"version":2}`:              `"version" 2`,
		entry(sound + ","):           "plan.json:2: not JSON",
		entry(sound) + "\n{}":        "plan.json:3: not JSON",
		"Proposed\n" + entry(sound):  `plan.json:1: not JSON from "Proposed" on`,
		entry(`"replicas":[0]`):      `entry 1 has no "partition"`,
		entry(`"partition":0`):       `correct its "replicas"`,
		entry(`"partition":"0"`):     `plan.json:2: "partition" has a JSON string where it takes a whole number`,
		entry(`"partition":0.5`):     "number 0.5",
		entry(sound + `,"topic":""`): `plan.json:2: "topic" is twice`,

		entry(`"partition":4294967296`):          "up to 32 bits",
		entry(`"partition":0,"replicas":[null]`): "has null",
		entry(`"partition":0,"replicas":[0,0]`):  "names a broker twice",
		entry(sound + `,"log_dirs":["/disk2"]`):  "names a log dir",
		entry(sound + `},{"topic":"t",` + sound): "lists t-0 twice",
		entry(`"partition":0,"replicas":"0,1"`):  "where it takes a list",
		strings.TrimSuffix(entry(sound), "]}"):   "unexpected end",
	} {
		c.save("plan.json", content)
		c.tool("reassign-partitions $B --execute --reassignment-json-file $DIR/plan.json").Fails(t, cause)
	}
}

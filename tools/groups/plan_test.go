package groups

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
)

func readText(t *testing.T, content string, groups ...string) (plan, error) {
	path := filepath.Join(t.TempDir(), "offsets.csv")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return readPlan(path, groups)
}

func utf16(text string) string { return strings.Join(strings.Split(text, ""), "\x00") + "\x00" }

func TestPlanIsReadAsPeopleSaveIt(t *testing.T) {
	want := plan{"g": {{Topic: "orders"}: 1234, {Topic: "a.b", Partition: 10}: 0}}
	for name, content := range map[string]string{
		"exported":        "orders,0,1234\na.b,10,0\n\n",
		"with groups":     "g,orders,0,1234\ng,a.b,10,0",
		"Excel":           "\ufefforders,0,1234\r\na.b,10,0\r\n,,\r\n",
		"Excel in Europe": "sep=;\r\norders;0;1234,00;;\r\na.b;10;0;;\r\n",
		"old Mac":         "orders,0,1234\ra.b,10,0\r",
		"PowerShell":      "\xff\xfe" + utf16("orders\t0\t1234\r\na.b\t10\t0\r\n"),
		"quoted":          `"orders", "0", "1234"` + "\n" + `"a.b","10","0"`,
		"typed":           "# before the upgrade\n orders , 0 , 1234 \n\na.b, 010, 0.0\norders,0,1234",
		"titled":          "Offsets, March\n\nNew Offset,Note,TOPIC,Partition\n1234,why,orders,0\n0,,a.b,10",
	} {
		if got, err := readText(t, content, "g"); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %v, %v", name, got, err)
		}
	}
}

func TestDoubtfulPlanIsRefusedWithItsLine(t *testing.T) {
	for content, want := range map[string]string{
		"":                                       "no offsets",
		"topic,partition,offset\n":               "no offsets",
		"orders,0,1\norders,1,1,234":             "line 2: \"orders,1,1,234\" has 4 cells where 3",
		"orders,0,1\n\norders,1":                 "line 3",
		"orders,0,1\n,1,2":                       "line 2: the group or the topic is empty",
		"orders;0;1.000":                         `line 1: the offset is "1.000"`,
		`orders,0,"1,234"`:                       `the offset is "1,234"`,
		"orders,0,1.23E+11":                      "exponent",
		"orders,0,-1":                            "0 or more",
		"orders,4294967296,1":                    "the partition is",
		"orders,0,1\norders,0,2":                 "line 2: orders-0 has offset 2 here and 1 above",
		"orders,0,1\ntopic,partition,offset":     "line 2",
		"orders,0,\"1\norders,1,2":               "quotes",
		"offset,topic,partition,offset\n1,a,0,2": "line 1: two columns",
		utf16("orders,0,1"):                      "UTF-8",
	} {
		if got, err := readText(t, content, "g"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, %v; want %q", content, got, err, want)
		}
	}
	for _, content := range []string{"orders,0,1", "topic,partition,offset,note\norders,0,1"} {
		if _, err := readText(t, content); err == nil || !strings.Contains(err.Error(), "no column for the group") {
			t.Errorf("%q for all groups gave %v", content, err)
		}
	}
}

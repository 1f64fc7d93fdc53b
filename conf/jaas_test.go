package conf

import (
	"strings"
	"testing"
)

func TestJAASValuesAreReadAsJavaReadsThem(t *testing.T) {
	for written, want := range map[string]string{
		`p="open sesame"`:                  "open sesame",
		`p = 'say "hi"'`:                   `say "hi"`,
		`p=bare-word_1.$`:                  "bare-word_1.$",
		`"p"="a;b=c{}//d/*e*/#f"`:          "a;b=c{}//d/*e*/#f",
		`p="\"\\\t\q\101\0619\400\u0041"`:  "\"\\\tqA19 0u0041",
		`p="pässwörd ＝ 鍵"`:                 "pässwörd ＝ 鍵",
		`p=""`:                             "",
		`p="first" p="last"`:               "last",
		"/* a\r\n;*/p// b;\r=\u00a0\"x\"":  "x",
		`p="${dir}${/}${{kept}}$ {x} ${y"`: "/etc/${{kept}}$ {x} ${y",
	} {
		sections, err := parseJAASFile("jaas", "S { m REQUIRED "+written+"; };", javaProperties{"dir": "/etc"})
		if err != nil {
			t.Fatalf("%s: %v", written, err)
		}
		wantEqual(t, sections["S"][0].options, map[string]string{"p": want})
	}
	modules, err := parseJAASConfig("key", `m optional p="${dir}";`)
	if err != nil || modules[0].options["p"] != "${dir}" {
		t.Errorf("got %v and %v, want ${dir} as it is outside a file", modules, err)
	}
}

func TestJAASErrorsNameTheLineAndQuoteNothing(t *testing.T) {
	const head = "// users\nS {\n  m required\n"
	for rest, want := range map[string]string{
		`p="hunter2` + "\n\"; };":             "jaas:4: a quote is not closed",
		`p=“hunter2”; };`:                     "jaas:4: use straight quotes",
		`p=open hunter2; };`:                  "jaas:4: expected = after",
		`p=open/hunter2` + "\n; };":           "jaas:4: a character here is allowed only between quotes",
		`p="x" \` + "\nq=hunter2; };":         "jaas:4: a character here",
		`# p="hunter2"` + "\n; };":            "jaas:4: a character here",
		"/* hunter2\n; };":                    "jaas:4: a comment is not closed",
		"p=;hunter2 };":                       "jaas:4: expected a value",
		"u=\"x\";\np=\"hunter2\"; };":         "jaas:5: an option stands where",
		"p=open;hunter2 x; };":                "jaas:4: expected required",
		"p=\"hunter2\"\n};":                   "jaas:5: expected name=",
		"p=\"hunter2\";\n}\n\n":               "jaas:5: the file ends too soon: expected ; after the section's }",
		"p=\"hunter2\";\n":                    "jaas:4: the file ends too soon: expected a login module, or }",
		"p=\"hunter2\"; };\nS { };":           "jaas:5: an earlier section has this name",
		"p=\"x\"; };\nhunter2 required; };":   "jaas:5: expected {",
		"p=\"x\"; };;":                        "jaas:4: expected the name of a section",
		"\n\np=\"${hunter2}\" q=\"${/}\"; };": "jaas:6: a value holds ${name}",
	} {
		_, err := parseJAASFile("jaas", head+rest, javaProperties{})
		if wantError(t, err, want); strings.Contains(err.Error(), "hunter2") {
			t.Errorf("the password is in %q", err)
		}
	}
	for text, want := range map[string]string{
		`m required p="x"`:        `key: it ends too soon`,
		`m required; n required;`: "key: it takes one login module",
		`m required; };`:          "key: it takes one login module",
		`;`:                       "key: expected the class",
	} {
		_, err := parseJAASConfig("key", text)
		wantError(t, err, want)
	}
}

package conf

import (
	"fmt"
	"strings"
	"testing"
)

func TestMisplacedSecretsAreNeverShown(t *testing.T) {
	const pem = "MIIEvQIBADANBgkqhkiG9w0BAQEFAAShunter2CBKcwggSjAgEAAoIBAQC7VJTUt9Us"
	for _, test := range []struct {
		lines, variable, override string
		says                      string
	}{
		{lines: "sasl.jaas.config=<plain> password=\\ \n\"my.hunter2\";", says: ":2: this line sets nothing known"},
		{lines: "ssl.key.password=my\nx\nhunter2=1", says: ":3: this line sets nothing known"},
		{lines: "#sasl.jaas.config=<plain> password=\\\nmy.hunter2", says: ":2: this line is not key=value"},
		{lines: "#ssl.keystore.key=\\\n" + pem + "==", says: ":2: what stands before the ="},
		{lines: "ssl.key.passwordhunter2", says: ":1: this line is not key=value"},
		{lines: "ssl.key.password＝hunter2", says: "did you mean ssl.key.password?"},
		{lines: "listener.name.x.plain.sasl.jaas.config＝hunter2=", says: ":1: what stands before the ="},
		{lines: "listener.name.x.plain.sasl.jass.config=<plain> user_a=hunter2;", says: "did you mean sasl.jaas.config?"},
		{lines: "listener.name.x.plain.jaas=<plain> user_a=hunter2;", says: "unknown setting"},
		{lines: "broker.rack=a\\\nssl.key.password = hunter2", says: "the value of broker.rack holds a secret"},
		{lines: "listeners=A://:1,\\\nlistener.name.a.ssl.key.password=hunter2", says: "the value of listeners holds a secret"},
		{variable: "KAFKA_SASL_ENABLED_MECHANISMS=<plain> user_a=hunter2;", says: "holds a secret"},
		{variable: "KAFKA_JAAS=<plain> user_a=hunter2;", says: "unknown setting"},
		{override: "ssl.key.password:hunter2", says: "--override number 1"},
		{override: "ssl.key.password hunter2=", says: "what stands before the ="},
		{lines: saslBase + "sasl.enabled.mechanisms=PLAIN\nsasl.jaas.config=<plain> user_a=hunter2;", says: "sasl.jaas.config"},
		{lines: saslBase + "sasl.enabled.mechanisms=PLAIN", variable: "KAFKA_LISTENER_NAME_SASL_PLAINTEXT_PLAIN_SASL_JAAS_CONFIG=<plain> user_a=hunter2;", says: "from the environment"},
	} {
		sources := Sources{File: writeFile(t, withRequired(withClasses(test.lines))), Environ: []string{withClasses(test.variable)}}
		if test.override != "" {
			sources.Overrides = []string{test.override}
		}
		b, err := Load(sources)
		shown := fmt.Sprint(err)
		if err == nil {
			shown = fmt.Sprint(b.Notices)
			for _, e := range b.Describe() {
				shown += describeEntry(e)
			}
		}
		if strings.Contains(shown, "hunter2") || !strings.Contains(shown, test.says) {
			t.Errorf("%+v: got %.400s", test, shown)
		}
	}
}

package security

import "testing"

func TestHostsAreSpelledAsByJava(t *testing.T) {
	for host, want := range map[string]string{
		"192.0.2.7": "192.0.2.7", "::ffff:192.0.2.7": "192.0.2.7", "::1": "0:0:0:0:0:0:0:1",
		"2001:0DB8::ff00:42": "2001:db8:0:0:0:0:ff00:42", "fe80::1%2": "fe80:0:0:0:0:0:0:1%2", "*": "*",
	} {
		if got := JavaHost(host); got != want {
			t.Errorf("%s is spelled %s, want %s", host, got, want)
		}
	}
}

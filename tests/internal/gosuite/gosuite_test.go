package gosuite

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestOnlyARunThatMatchesItsListDrawsNoComplaint(t *testing.T) {
	for _, c := range []struct{ events, skips, want []string }{
		{events: []string{"run A", "pass A", "run B/new", "skip B/new"}, skips: []string{"B/*"}},
		{events: []string{"pass "}, want: []string{"no test passed"}},
		{events: []string{"pass A", "skip B"}, want: []string{"B skipped, and is not listed\n"}},
		{events: []string{"pass A"}, skips: []string{"A"}, want: []string{"A is listed, but no such case skipped"}},
		{events: []string{"pass A", "fail B", "run C", "pause C"}, want: []string{"B failed\n", "C did not end\n"}},
	} {
		var events []byte
		for _, event := range c.events {
			action, name, _ := strings.Cut(event, " ")
			events = fmt.Appendf(events, `{"Action":%q,"Test":%q}`+"\n", action, name)
		}
		r, err := parse(events)
		if got := r.complaints(c.skips); err != nil || !slices.Equal(got, c.want) {
			t.Errorf("%q with %q listed: got %q, %v, want %q", c.events, c.skips, got, err, c.want)
		}
	}
}

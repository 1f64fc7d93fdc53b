package probe

import (
	"reflect"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"gregor/tools/cli/clitest"
)

// Patience bounds every wait. Only a failing test waits this long.
const Patience = clitest.Patience

// Must ends the test if err is not nil.
func Must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Equal fails the test unless got and want are deeply equal.
func Equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

// Code ends the test unless code stands for want. A nil want is success.
func Code(t *testing.T, what string, code int16, want *kerr.Error) {
	t.Helper()
	if got := kerr.TypedErrorForCode(code); got != want {
		t.Fatalf("%s: got %s, want %s", what, errorName(got), errorName(want))
	}
}

func errorName(err *kerr.Error) string {
	if err == nil {
		return "no error"
	}
	return err.Message
}

// SameRecords fails the test at the first difference. Null is not empty.
func SameRecords(t *testing.T, got, want []Record) {
	t.Helper()
	for i := range min(len(got), len(want)) {
		if !reflect.DeepEqual(got[i], want[i]) {
			t.Errorf("record %d:\n got %v\nwant %v", i, got[i], want[i])
			return
		}
	}
	Equal(t, "number of records", len(got), len(want))
}

// Eventually waits until done reports true.
func Eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	clitest.Eventually(t, what, done)
}

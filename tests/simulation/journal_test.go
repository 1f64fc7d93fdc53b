//go:build synctests

package simulation

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sirupsen/logrus"
)

// journal is the one log of brokers, clients and faults, in virtual seconds.
type journal struct {
	out   io.Writer
	began time.Time
}

func (j journal) printf(who, format string, args ...any) {
	fmt.Fprintf(j.out, "%8.4f %-9s %s\n", time.Since(j.began).Seconds(), who, fmt.Sprintf(format, args...))
}

func (j journal) logger(who string) *logrus.Logger {
	logger := logrus.New()
	logger.SetOutput(io.Discard)
	logger.SetFormatter(author{j, who})
	return logger
}

type author struct {
	journal
	name string
}

// Format implements logrus.Formatter by writing to the journal.
func (a author) Format(entry *logrus.Entry) ([]byte, error) {
	var fields strings.Builder
	for _, key := range slices.Sorted(maps.Keys(entry.Data)) {
		if key != "broker" {
			fmt.Fprintf(&fields, " %s=%v", key, entry.Data[key])
		}
	}
	a.printf(a.name, "%s: %s%s", entry.Level, entry.Message, &fields)
	return nil, nil
}

package perf

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"time"
)

// consumption is what a consumer has read, as rows of Kafka's table.
type consumption struct {
	formatTime func(time.Time) string
	// withRebalance counts the joining of the group and gives it columns, as Kafka does since 1.0.
	withRebalance bool

	mu                  sync.Mutex
	start, joinedAt, at time.Time
	read                tally
	reportedAt          time.Time
	reported            tally
}

func (c *consumption) joined(now time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.joinedAt.IsZero() {
		if c.joinedAt = now; !c.withRebalance {
			c.start = now
		}
	}
}

func (c *consumption) add(more tally, now time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if more.records > 0 {
		c.read, c.at = tally{c.read.records + more.records, c.read.bytes + more.bytes}, now
	}
}

func (c *consumption) count() int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.read.records
}

func (c *consumption) header(detailed bool) string {
	header := "start.time, end.time"
	if detailed {
		header = "time, threadId"
	}
	header += ", data.consumed.in.MB, MB.sec, data.consumed.in.nMsg, nMsg.sec"
	if c.withRebalance {
		header += ", rebalance.time.ms, fetch.time.ms, fetch.MB.sec, fetch.nMsg.sec"
	}
	return header + "\n"
}

// summary ends at the last record, so that a wait for more does not lower the rates.
func (c *consumption) summary() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	end := cmp.Or(c.at, time.Now())
	return c.formatTime(c.start) + ", " + c.formatTime(end) + c.figures(c.read, c.start, end)
}

// interval returns the row for the time since it was last called.
func (c *consumption) interval(now time.Time) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	row := c.formatTime(now) + ", 0" + c.figures(c.read.minus(c.reported), cmp.Or(c.reportedAt, c.start), now)
	c.reported, c.reportedAt = c.read, now
	return row
}

// figures gives the totals so far, and the rates of a part of them.
func (c *consumption) figures(part tally, from, to time.Time) string {
	elapsed := to.Sub(from)
	records, megabytes := part.rates(elapsed)
	row := fmt.Sprintf(", %.4f, %.4f, %d, %.4f", c.read.megabytes(), megabytes, c.read.records, records)
	if c.withRebalance {
		joining := min(max(cmp.Or(c.joinedAt, to).Sub(from), 0), elapsed)
		records, megabytes = part.rates(elapsed - joining)
		row += fmt.Sprintf(", %d, %d, %.4f, %.4f", joining.Milliseconds(), (elapsed - joining).Milliseconds(), megabytes, records)
	}
	return row + "\n"
}

var (
	// dateField is quoted text, or a run of one of the letters known here, or any other letter.
	dateField   = regexp.MustCompile(`'[^']*'|y+|M+|d+|H+|m+|s+|S+|[A-Za-z]`)
	dateLayouts = map[string]string{"yyyy": "2006", "yy": "06", "MM": "01", "MMM": "Jan", "dd": "02", "HH": "15", "mm": "04", "ss": "05", "SSS": ".000", "Z": "-0700"}
)

// parseDateFormat reads the common part of Java's SimpleDateFormat.
func parseDateFormat(pattern string) (func(time.Time) string, error) {
	for _, field := range dateField.FindAllString(pattern, -1) {
		if field[0] != '\'' && dateLayouts[field] == "" {
			return nil, fmt.Errorf("--date-format has %q; use yyyy, yy, MM, MMM, dd, HH, mm, ss, SSS and Z, and put other letters in single quotes", field)
		}
	}
	return func(t time.Time) string {
		return dateField.ReplaceAllStringFunc(pattern, func(field string) string {
			if field[0] == '\'' {
				return cmp.Or(strings.Trim(field, "'"), "'")
			}
			return strings.TrimPrefix(t.Format(dateLayouts[field]), ".")
		})
	}, nil
}

package groups

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"gregor/protocol"
	"gregor/tools/cli"
)

// maxPlanBytes holds a million rows.
const maxPlanBytes = 64 << 20

// plan holds, for each group, the offsets that a file asks for.
type plan map[string]offsetMap

// readPlan reads what --export wrote, as an editor or a spreadsheet may have saved
// it since. Rows without a group are for the one that was named.
func readPlan(name string, groups []string) (plan, error) {
	path, err := cli.FindFile(name)
	if err != nil {
		return nil, err
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("--from-file: %w", err)
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(unicode.UTF8.NewDecoder())), maxPlanBytes+1))
	if err != nil {
		return nil, fmt.Errorf("--from-file: %w", err)
	}
	p, err := parsePlan(string(text), groups)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return p, nil
}

func parsePlan(text string, groups []string) (plan, error) {
	switch {
	case len(text) > maxPlanBytes:
		return nil, fmt.Errorf("it is over %d MiB; split it", maxPlanBytes>>20)
	case strings.Contains(text, "\x00"):
		return nil, errors.New("it is not text in UTF-8, or in UTF-16 with a byte order mark; save it as CSV in UTF-8")
	}
	rows, err := splitRows(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text))
	if err != nil {
		return nil, err
	}
	columns, rows, err := findColumns(rows)
	switch {
	case err != nil:
		return nil, err
	case len(rows) == 0:
		return nil, errors.New("it has no offsets; write a row of topic,partition,offset for each partition")
	}
	p := plan{}
	for _, row := range rows {
		if err := p.add(row.cells, columns, groups); err != nil {
			return nil, fmt.Errorf("line %d: %w", row.line, err)
		}
	}
	return p, nil
}

type row struct {
	line  int
	cells []string // trimmed, and without the empty ones at the end
}

// splitRows uses the separator that gives most rows enough cells. It leaves out
// empty rows and comments, of which Excel's "sep=;" is one.
func splitRows(text string) (best []row, err error) {
	mostFull := -1
	for _, separator := range ",;\t|" {
		rows, failure := splitAt(text, separator)
		full := 0
		for _, r := range rows {
			if len(r.cells) >= 3 {
				full++
			}
		}
		if full > mostFull {
			best, err, mostFull = rows, failure, full
		}
	}
	return best, err
}

func splitAt(text string, separator rune) (rows []row, _ error) {
	reader := csv.NewReader(strings.NewReader(text))
	reader.Comma, reader.FieldsPerRecord, reader.TrimLeadingSpace = separator, -1, separator != '\t'
	for {
		cells, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return rows, nil
		}
		if err != nil {
			return rows, fmt.Errorf("%w; put quotes only around a whole cell", err)
		}
		for i, cell := range cells {
			cells[i] = strings.TrimSpace(cell)
		}
		for len(cells) > 0 && cells[len(cells)-1] == "" {
			cells = cells[:len(cells)-1]
		}
		if len(cells) > 0 && !isComment(cells) {
			line, _ := reader.FieldPos(0)
			rows = append(rows, row{line, cells})
		}
	}
}

// isComment takes a row of four for a group's whose name starts with #.
func isComment(cells []string) bool {
	if len(cells) == 4 && wholeNumber.MatchString(cells[3]) {
		return false
	}
	return strings.HasPrefix(cells[0], "#") || strings.HasPrefix(strings.ToLower(cells[0]), "sep=")
}

// columns says where in a row each value is. There may be no group.
type columns struct{ group, topic, partition, offset, width int }

// findColumns goes by a header, and returns the rows below it. Without one the
// order is Kafka's, and every row counts.
func findColumns(rows []row) (columns, []row, error) {
	for i, r := range rows {
		c, repeated := columns{-1, -1, -1, -1, len(r.cells)}, false
		named := map[string]*int{"group": &c.group, "groupid": &c.group, "topic": &c.topic, "partition": &c.partition, "offset": &c.offset, "newoffset": &c.offset}
		for at, cell := range r.cells {
			if column := named[punctuation.Replace(strings.ToLower(cell))]; column != nil {
				repeated, *column = repeated || *column >= 0, at
			}
		}
		if min(c.topic, c.partition, c.offset) >= 0 {
			if repeated {
				return c, nil, fmt.Errorf("line %d: two columns mean the same; keep one", r.line)
			}
			return c, rows[i+1:], nil
		}
		if len(r.cells) >= 3 && wholeNumber.MatchString(r.cells[len(r.cells)-1]) {
			break // no title, and so not to be passed over for a later header
		}
	}
	if len(rows) > 0 && len(rows[0].cells) == 4 {
		return columns{0, 1, 2, 3, 4}, rows, nil
	}
	return columns{-1, 0, 1, 2, 3}, rows, nil
}

var punctuation = strings.NewReplacer(" ", "", "-", "", "_", "", ".", "")

func (p plan) add(cells []string, at columns, groups []string) error {
	if len(cells) > at.width || len(cells) <= max(at.group, at.topic, at.partition, at.offset) {
		return fmt.Errorf("%.80q has %d cells where %d are expected; write topic,partition,offset, with group first in every row or none, and no separator inside a number",
			strings.Join(cells, ","), len(cells), at.width)
	}
	id, err := parseNumber("partition", cells[at.partition], 31)
	if err != nil {
		return err
	}
	offset, err := parseNumber("offset", cells[at.offset], 63)
	if err != nil {
		return err
	}
	var group string
	switch {
	case at.group >= 0:
		group = cells[at.group]
	case len(groups) == 1:
		group = groups[0]
	default:
		return errors.New("there is no column for the group; give one --group, or write group,topic,partition,offset")
	}
	partition := protocol.TopicPartition{Topic: cells[at.topic], Partition: int32(id)}
	if group == "" || partition.Topic == "" {
		return errors.New("the group or the topic is empty; fill it in, in every row")
	}
	if earlier, repeated := p[group][partition]; repeated && earlier != offset {
		return fmt.Errorf("%s has offset %d here and %d above; keep one", partition, offset, earlier)
	}
	if p[group] == nil {
		p[group] = offsetMap{}
	}
	p[group][partition] = offset
	return nil
}

// wholeNumber allows a spreadsheet's zero decimals, but not three, which may be thousands.
var wholeNumber = regexp.MustCompile(`^\+?(\d+)(?:[.,]00?)?$`)

func parseNumber(column, cell string, bits int) (int64, error) {
	if digits := wholeNumber.FindStringSubmatch(cell); digits != nil {
		if n, err := strconv.ParseUint(digits[1], 10, bits); err == nil {
			return int64(n), nil
		}
	}
	return 0, fmt.Errorf("the %s is %.40q; write a whole number, 0 or more, in plain digits without separators or an exponent", column, cell)
}

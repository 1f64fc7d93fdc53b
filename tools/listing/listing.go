// Package listing prints what a tool has found, as one of Kafka's tables or as JSON.
package listing

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"gregor/tools/cli"
)

// Flag defines --json.
func Flag(cmd *cobra.Command) {
	cmd.Flags().Bool("json", false, "print a JSON array rather than a table")
}

// Print writes the rows as a JSON array if --json was given, and otherwise their text.
func Print[Row any](cmd *cobra.Command, rows []Row, text func([]Row) string) error {
	if len(cli.Given(cmd, "json")) > 0 {
		return cli.Print(cmd, cli.JSON(append([]Row{}, rows...)))
	}
	return cli.Print(cmd, text(rows))
}

// Column is one column of a table.
type Column[Row any] struct {
	Cell  func(Row) string
	title string
	width int
	grows bool
}

// Fixed returns a column that pads cells to a width. A longer one pushes its neighbours aside.
func Fixed[Row any](title string, width int, cell func(Row) string) Column[Row] {
	return Column[Row]{cell, title, width, false}
}

// Growing returns a column that is as wide as its longest cell, or else width.
func Growing[Row any](title string, width int, cell func(Row) string) Column[Row] {
	return Column[Row]{cell, title, width, true}
}

// Table lays rows out under their titles, with separator between the cells and
// end after each line.
func Table[Row any](rows []Row, separator, end string, columns ...Column[Row]) string {
	lines := make([][]string, 1+len(rows))
	for _, column := range columns {
		cells := []string{column.title}
		for _, row := range rows {
			cells = append(cells, Printable(column.Cell(row)))
		}
		for _, cell := range cells {
			if column.grows {
				column.width = max(column.width, utf8.RuneCountInString(cell))
			}
		}
		for i, cell := range cells {
			lines[i] = append(lines[i], fmt.Sprintf("%-*s", column.width, cell))
		}
	}
	var table strings.Builder
	for _, cells := range lines {
		table.WriteString(strings.Join(cells, separator) + end)
	}
	return table.String()
}

// Printable quotes a name that would break a line or drive the terminal. Any
// client can choose the name of a group or a transaction.
func Printable(name string) string {
	if strings.ContainsFunc(name, unicode.IsControl) {
		return strconv.Quote(name)
	}
	return name
}

// Number words a cell.
func Number[N int | int16 | int32 | int64](n N) string { return strconv.FormatInt(int64(n), 10) }

// Optional words a cell that may have no number.
func Optional[N int32 | int64](n *N, none string) string {
	if n == nil {
		return none
	}
	return Number(*n)
}

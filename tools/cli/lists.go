package cli

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
)

// Join writes a list as Kafka's tools do, with no brackets.
func Join[T any](items []T, separator string) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = fmt.Sprint(item)
	}
	return strings.Join(texts, separator)
}

// ParseIDs reads brokers' ids or partitions' numbers with commas between, and sorts them. what names their source.
func ParseIDs(what, list string) ([]int32, error) {
	var ids []int32
	for text := range strings.SplitSeq(list, ",") {
		id, err := strconv.ParseUint(strings.TrimSpace(text), 10, 31)
		if err != nil {
			return nil, fmt.Errorf("%q in %s is not a number from 0 up; write a list as 0,1,2", text, what)
		}
		if slices.Contains(ids, int32(id)) {
			return nil, fmt.Errorf("%d is twice in %s; give it once", id, what)
		}
		ids = append(ids, int32(id))
	}
	slices.Sort(ids)
	return ids, nil
}

// Print writes text to standard output.
func Print(cmd *cobra.Command, text string) error {
	_, err := fmt.Fprint(cmd.OutOrStdout(), text)
	return err
}

// Require fails unless all of the named flags were given.
func Require(cmd *cobra.Command, names ...string) error {
	for _, name := range names {
		if len(Given(cmd, name)) == 0 {
			return fmt.Errorf("give --%s; see --help", name)
		}
	}
	return nil
}

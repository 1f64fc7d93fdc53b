package groups

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"gregor/tools/listing"
)

var (
	groupStates = []string{stable, empty, dead, "PreparingRebalance", "CompletingRebalance", "Assigning", "Reconciling"}
	groupTypes  = []string{"Classic", "Consumer"}
)

type listedGroup struct {
	Group string `json:"group"`
	Type  string `json:"type,omitempty"`
	State string `json:"state,omitempty"`
}

// known returns the one of names that text spells in any case, or else text.
func known(names []string, text string) string {
	if i := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, text) }); i >= 0 {
		return names[i]
	}
	return text
}

// parseFilter returns a test for the names in a list. Every name passes an empty one.
func parseFilter(flag, list string, names []string) (func(string) bool, error) {
	if list == "" || list == anyValue {
		return func(string) bool { return true }, nil
	}
	var chosen []string
	for text := range strings.SplitSeq(list, ",") {
		name := known(names, strings.TrimSpace(text))
		if !slices.Contains(names, name) {
			return nil, fmt.Errorf("--%s has %q; use %s", flag, text, strings.Join(names, ", "))
		}
		chosen = append(chosen, name)
	}
	return func(name string) bool { return slices.Contains(chosen, name) }, nil
}

func (o *options) list() (work, error) {
	inStates, err := parseFilter("state", o.states, groupStates)
	if err != nil {
		return nil, err
	}
	inTypes, err := parseFilter("type", o.types, groupTypes)
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context, c *cluster) error {
		listed, err := c.store.list(ctx)
		if err != nil {
			return err
		}
		listed = slices.DeleteFunc(listed, func(g listedGroup) bool { return !inStates(g.State) || !inTypes(g.Type) })
		return listing.Print(o.cmd, listed, o.listText)
	}, nil
}

func (o *options) listText(listed []listedGroup) string {
	var names strings.Builder
	longest := 15
	for _, g := range listed {
		names.WriteString(listing.Printable(g.Group) + "\n")
		longest = max(longest, len([]rune(g.Group)))
	}
	if !o.given("state", "type") {
		return names.String()
	}
	columns := []listing.Column[listedGroup]{listing.Fixed("GROUP", longest+10, func(g listedGroup) string { return g.Group })}
	if o.given("type") {
		columns = append(columns, listing.Fixed("TYPE", 20, func(g listedGroup) string { return g.Type }))
	}
	if o.given("state") {
		columns = append(columns, listing.Fixed("STATE", 20, func(g listedGroup) string { return g.State }))
	}
	return listing.Table(listed, " ", "\n", columns...)
}

package configs

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gregor/controller/admin"
	"gregor/tools/listing"
	"gregor/zkclient"
)

// oldKeyOrder is that in which Kafka 0.11 prints the keys.
var oldKeyOrder = []string{"SCRAM-SHA-512", "SCRAM-SHA-256", "request_percentage", "producer_byte_rate", "consumer_byte_rate"}

// clientRow is one item of the listing.
type clientRow struct {
	// Entity has the name for users, for clients or for both. That of a default is nil.
	Entity  map[string]*string `json:"entity"`
	Configs map[string]string  `json:"configs"`

	entity zkclient.ClientEntity
}

func (o *options) describeClients(which selection) error {
	return o.runOnClients(func(ctx context.Context, store clientStore) error {
		stored, err := store.read(ctx, which, true)
		if err != nil {
			return err
		}
		if entity, named := which.entity(); named && len(stored) == 0 && o.target.IsZooKeeper() {
			stored[entity] = map[string]string{}
		}
		var rows []clientRow
		for _, entity := range slices.SortedFunc(maps.Keys(stored), zkclient.ClientEntity.Compare) {
			row := clientRow{Entity: map[string]*string{}, Configs: stored[entity], entity: entity}
			for _, p := range which {
				row.Entity[p.entityType] = nameOrNil(*p.in(&entity))
			}
			rows = append(rows, row)
		}
		if o.target.IsZooKeeper() {
			return listing.Print(o.cmd, rows, oldClientLines)
		}
		return listing.Print(o.cmd, rows, newClientLines)
	})
}

func oldClientLines(rows []clientRow) string {
	var text strings.Builder
	for _, row := range rows {
		pairs := row.pairs(oldKeyOrder, func(string) bool { return true })
		fmt.Fprintf(&text, "Configs for %s are %s\n", clientName(row.entity, "default"), strings.Join(pairs, ","))
	}
	return text.String()
}

func newClientLines(rows []clientRow) string {
	var text strings.Builder
	section := func(title string, credentials bool) {
		for _, row := range rows {
			if pairs := row.pairs(nil, func(key string) bool { return admin.IsCredentialKey(key) == credentials }); len(pairs) > 0 {
				fmt.Fprintf(&text, "%s configs for %s are %s\n", title, clientName(row.entity, "the default"), strings.Join(pairs, ", "))
			}
		}
	}
	section("Quota", false)
	section("SCRAM credential", true)
	return text.String()
}

// pairs returns key=value in the given order, and otherwise by key.
func (row clientRow) pairs(order []string, wanted func(key string) bool) (pairs []string) {
	for _, key := range slices.SortedFunc(maps.Keys(row.Configs), func(a, b string) int {
		return cmp.Or(slices.Index(order, a)-slices.Index(order, b), strings.Compare(a, b))
	}) {
		if wanted(key) {
			pairs = append(pairs, pair(key, new(row.Configs[key])))
		}
	}
	return pairs
}

func nameOrNil(name zkclient.EntityName) *string {
	if name.Name == "" {
		return nil
	}
	return &name.Name
}

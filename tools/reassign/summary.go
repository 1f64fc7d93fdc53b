package reassign

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gregor/tools/cli"
	"gregor/tools/listing"
	"gregor/zkclient"
)

// share is how many replicas a broker holds, and how many of them are preferred leaders.
type share struct{ replicas, leaders int }

func sharesOf(placed zkclient.Targets) map[int32]share {
	shares := map[int32]share{}
	for _, replicas := range placed {
		for i, id := range replicas {
			s := shares[id]
			if s.replicas++; i == 0 {
				s.leaders++
			}
			shares[id] = s
		}
	}
	return shares
}

// String shows each change, then what each broker has before and after.
func (p proposal) String() string {
	var text strings.Builder
	if len(p.changes) > 0 {
		text.WriteString(listing.Table(p.changes.Partitions(), "  ", "\n",
			listing.Growing("PARTITION", 0, zkclient.TopicPartition.String),
			listing.Fixed("REPLICAS", 0, func(name zkclient.TopicPartition) string {
				return cli.Join(p.before[name], ",") + " -> " + cli.Join(p.changes[name], ",")
			})) + "\n")
	}

	planned := maps.Clone(p.before)
	maps.Copy(planned, p.changes)
	before, after := sharesOf(p.before), sharesOf(planned)
	ids := slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(p.layout.Live(), maps.Keys(before)))))
	text.WriteString(listing.Table(ids, "  ", "\n",
		listing.Growing("BROKER", 0, listing.Number[int32]),
		listing.Growing("RACK", 0, func(id int32) string { return cmp.Or(p.layout.Racks[id], "-") }),
		listing.Growing("REPLICAS", 0, func(id int32) string { return fmt.Sprintf("%d -> %d", before[id].replicas, after[id].replicas) }),
		listing.Fixed("LEADERS", 0, func(id int32) string { return fmt.Sprintf("%d -> %d", before[id].leaders, after[id].leaders) })) + "\n")

	for _, id := range p.drained {
		fmt.Fprintf(&text, "Broker %d is drained, and is given nothing.\n", id)
	}
	copies, leaders := 0, 0
	for name, replicas := range p.changes {
		copies += len(zkclient.Assignment{Replicas: p.before[name]}.Toward(replicas).Adding)
		if replicas[0] != p.before[name][0] {
			leaders++
		}
	}
	fmt.Fprintf(&text, "The plan copies %d replica%s and changes %d preferred leader%s.\n", copies, plural(copies), leaders, plural(leaders))
	return text.String()
}

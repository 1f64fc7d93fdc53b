package security

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/tests/internal/probe"
	"gregor/zkclient"
)

type quotaOp = kmsg.AlterClientQuotasRequestEntryOp

// quotaEntry takes an entity as "user=alice client-id", where a type alone is its default.
func quotaEntry(entity string, ops ...quotaOp) kmsg.AlterClientQuotasRequestEntry {
	entry := kmsg.AlterClientQuotasRequestEntry{Ops: ops}
	for _, field := range strings.Fields(entity) {
		entityType, name, named := strings.Cut(field, "=")
		part := kmsg.AlterClientQuotasRequestEntryEntity{Type: entityType}
		if named {
			part.Name = &name
		}
		entry.Entity = append(entry.Entity, part)
	}
	return entry
}

func alterQuotas(conn *probe.Conn, validateOnly bool, entries ...kmsg.AlterClientQuotasRequestEntry) []kmsg.AlterClientQuotasResponseEntry {
	return probe.Ask[*kmsg.AlterClientQuotasResponse](conn, 1, &kmsg.AlterClientQuotasRequest{Entries: entries, ValidateOnly: validateOnly}).Entries
}

// describeQuotas takes a filter as quotaEntry takes an entity, with * for any name.
func describeQuotas(conn *probe.Conn, version int16, strict bool, filter string) (entities []string, code int16) {
	request := &kmsg.DescribeClientQuotasRequest{Strict: strict}
	for _, part := range quotaEntry(filter).Entity {
		component := kmsg.DescribeClientQuotasRequestComponent{EntityType: part.Type, Match: part.Name}
		if part.Name == nil {
			component.MatchType = kmsg.QuotasMatchTypeDefault
		} else if *part.Name == "*" {
			component.MatchType, component.Match = kmsg.QuotasMatchTypeAny, nil
		}
		request.Components = append(request.Components, component)
	}
	response := probe.Ask[*kmsg.DescribeClientQuotasResponse](conn, version, request)
	for _, entry := range response.Entries {
		var fields []string
		for _, part := range entry.Entity {
			if fields = append(fields, part.Type); part.Name != nil {
				fields[len(fields)-1] += "=" + *part.Name
			}
		}
		for _, value := range entry.Values {
			fields = append(fields, fmt.Sprint(value.Value))
		}
		entities = append(entities, strings.Join(fields, " "))
	}
	return entities, response.ErrorCode
}

func TestQuotasAreDescribedByKafkasFilters(t *testing.T) {
	t.Parallel()
	conn := probe.Start(t, nil).Dial(t)
	var all []string
	for i, entity := range []string{"client-id", "client-id=app", "user", "user client-id=app", "user=alice", "user=alice client-id", "user=alice client-id=app"} {
		probe.Code(t, entity, alterQuotas(conn, false, quotaEntry(entity, quotaOp{Key: "consumer_byte_rate", Value: float64(i + 1)}))[0].ErrorCode, nil)
		all = append(all, fmt.Sprint(entity, " ", i+1))
	}
	for _, c := range []struct {
		filter string
		strict bool
		want   []int
		err    *kerr.Error
	}{
		{filter: "", want: []int{0, 1, 2, 3, 4, 5, 6}},
		{filter: "", strict: true},
		{filter: "user=alice", want: []int{4, 5, 6}},
		{filter: "user=alice", strict: true, want: []int{4}},
		{filter: "user", want: []int{2, 3}},
		{filter: "user=*", strict: true, want: []int{2, 4}},
		{filter: "client-id=app", want: []int{1, 3, 6}},
		{filter: "client-id=* user=alice", want: []int{5, 6}},
		{filter: "user=<default>"}, {filter: "user="}, {filter: "ip=*"},
		{filter: "user user=alice", err: kerr.InvalidRequest},
		{filter: "user ip", err: kerr.InvalidRequest},
		{filter: "=alice", err: kerr.InvalidRequest},
		{filter: "team=red", err: kerr.UnsupportedVersion},
	} {
		var want []string
		for _, i := range c.want {
			want = append(want, all[i])
		}
		for version := range int16(2) {
			got, code := describeQuotas(conn, version, c.strict, c.filter)
			probe.Code(t, c.filter, code, c.err)
			probe.Equal(t, fmt.Sprintf("filter %q, strict %t", c.filter, c.strict), got, want)
		}
	}
}

func TestOnlyQuotasThatWouldBeEnforcedAreAccepted(t *testing.T) {
	t.Parallel()
	conn := probe.Start(t, nil).Dial(t)
	sound := quotaOp{Key: "producer_byte_rate", Value: 1000}
	entries := []kmsg.AlterClientQuotasRequestEntry{
		quotaEntry("", sound), quotaEntry("user=", sound), quotaEntry("team=red", sound), quotaEntry("user=a user=b", sound),
		quotaEntry("ip=127.0.0.1", quotaOp{Key: "connection_creation_rate", Value: 5}),
		quotaEntry("user=a", sound, sound),
		quotaEntry("user=a", sound, quotaOp{Key: "controller_mutation_rate", Value: 5}),
		quotaEntry("user=a", sound, quotaOp{Key: "no_such_rate", Value: 5}),
		quotaEntry("user=a", sound, quotaOp{Key: "consumer_byte_rate", Value: 1.5}),
		quotaEntry("user=a", sound, quotaOp{Key: "consumer_byte_rate", Value: 0}),
		quotaEntry("user=a", sound, quotaOp{Key: "request_percentage", Value: math.NaN()}),
	}
	for _, validateOnly := range []bool{true, false} {
		answers := alterQuotas(conn, validateOnly, append(entries, quotaEntry(fmt.Sprint("user=", validateOnly), sound))...)
		for i := range entries {
			probe.Code(t, fmt.Sprint("entry ", i), answers[i].ErrorCode, kerr.InvalidRequest)
		}
		probe.Code(t, "the sound entry", answers[len(entries)].ErrorCode, nil)
	}
	got, _ := describeQuotas(conn, 1, false, "")
	probe.Equal(t, "quotas", got, []string{"user=false 1000"})
}

func TestQuotaRequestsNeitherShowNorDropCredentials(t *testing.T) {
	t.Parallel()
	c := quotaCluster{Broker: probe.Start(t, nil), t: t}
	conn, alice := c.Dial(t), zkclient.UserEntity("alice")
	// The credential is one that would pass for a number.
	c.set(alice, probe.Settings{"SCRAM-SHA-256": "42", "controller_mutation_rate": "7.0"})
	for _, op := range []quotaOp{{Key: "SCRAM-SHA-256", Remove: true}, {Key: "SCRAM-SHA-256", Value: 1}} {
		probe.Code(t, "a change to the credential", alterQuotas(conn, false, quotaEntry("user=alice", op))[0].ErrorCode, kerr.InvalidRequest)
	}
	probe.Code(t, "a quota", alterQuotas(conn, false, quotaEntry("user=alice", quotaOp{Key: "request_percentage", Value: 900}))[0].ErrorCode, nil)
	got, _ := describeQuotas(conn, 1, false, "")
	probe.Equal(t, "quotas", got, []string{"user=alice 7 900"})

	removal := quotaEntry("user=alice", quotaOp{Key: "request_percentage", Remove: true}, quotaOp{Key: "controller_mutation_rate", Remove: true})
	probe.Code(t, "removal", alterQuotas(conn, false, removal)[0].ErrorCode, nil)
	got, _ = describeQuotas(conn, 1, false, "")
	probe.Equal(t, "quotas left", got, nil)
	config, err := c.Cluster.Session().ClientConfig(t.Context(), alice)
	probe.Must(t, err)
	probe.Equal(t, "config", config, probe.Settings{"SCRAM-SHA-256": "42"})
}

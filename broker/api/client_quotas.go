package api

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/broker/quota"
	"gregor/conf"
	"gregor/controller/admin"
	"gregor/protocol"
	"gregor/zkclient"
)

// Unlike Kafka on ZooKeeper, AlterClientQuotas refuses what would not be enforced: a quota
// of zero or less, controller_mutation_rate, and anything for an ip. It removes only quotas, never a credential.

// ClientQuotas is what a Server needs to throttle clients.
type ClientQuotas struct{ Quotas *quota.Manager }

var quotaHandlers = family{
	kmsg.DescribeClientQuotas: plain((*session).describeClientQuotas),
	kmsg.AlterClientQuotas:    plain((*session).alterClientQuotas),
}

// The types of an entity's parts.
const (
	userType     = "user"
	clientIDType = "client-id"
	ipType       = "ip"
)

func (s *session) describeClientQuotas(request *kmsg.DescribeClientQuotasRequest, response *kmsg.DescribeClientQuotasResponse) {
	filter, err := parseQuotaFilter(request)
	var stored zkclient.ClientConfigs
	if err == nil {
		err = s.withZooKeeper(zooKeeperPatience, func(ctx context.Context, zk *zkclient.Session) (err error) {
			stored, err = zk.AllClientConfigs(ctx)
			return err
		})
	}
	for entity := range stored.Unreadable {
		if filter.matches(entity) {
			err = protocol.Errorf(protocol.UnknownServerError, "the config of %v cannot be read; see the broker's log", entity)
		}
	}
	if err != nil {
		response.ErrorCode, response.ErrorMessage = int16(protocol.CodeOf(err)), protocol.MessageOf(err)
		return
	}
	response.Entries = []kmsg.DescribeClientQuotasResponseEntry{}
	for _, entity := range slices.SortedFunc(maps.Keys(stored.Found), zkclient.ClientEntity.Compare) {
		if values := quotaValues(stored.Found[entity]); len(values) > 0 && filter.matches(entity) {
			response.Entries = append(response.Entries, kmsg.DescribeClientQuotasResponseEntry{Entity: entityParts(entity), Values: values})
		}
	}
}

func quotaValues(config map[string]string) (values []kmsg.DescribeClientQuotasResponseEntryValue) {
	for _, key := range slices.Sorted(maps.Keys(config)) {
		if value, err := strconv.ParseFloat(strings.TrimSpace(config[key]), 64); err == nil && conf.IsQuotaKey(key) {
			values = append(values, kmsg.DescribeClientQuotasResponseEntryValue{Key: key, Value: value})
		}
	}
	return values
}

func entityParts(entity zkclient.ClientEntity) (parts []kmsg.DescribeClientQuotasResponseEntryEntity) {
	add := func(entityType string, name zkclient.EntityName) {
		if name.Default {
			parts = append(parts, kmsg.DescribeClientQuotasResponseEntryEntity{Type: entityType})
		} else if name.IsSet() {
			parts = append(parts, kmsg.DescribeClientQuotasResponseEntryEntity{Type: entityType, Name: &name.Name})
		}
	}
	add(userType, entity.User)
	add(clientIDType, entity.ClientID)
	return parts
}

type quotaFilter struct {
	byType map[string]kmsg.DescribeClientQuotasRequestComponent
	// strict leaves out the entities that have a part of any other type.
	strict bool
}

func parseQuotaFilter(request *kmsg.DescribeClientQuotasRequest) (quotaFilter, error) {
	f := quotaFilter{byType: map[string]kmsg.DescribeClientQuotasRequestComponent{}, strict: request.Strict}
	for _, c := range request.Components {
		switch _, repeated := f.byType[c.EntityType]; {
		case c.EntityType == "":
			return f, protocol.Errorf(protocol.InvalidRequest, "a component of the filter has no entity type")
		case c.EntityType != userType && c.EntityType != clientIDType && c.EntityType != ipType:
			return f, protocol.Errorf(protocol.UnsupportedVersion, "entity type %.100q is not user, client-id or ip", c.EntityType)
		case repeated:
			return f, protocol.Errorf(protocol.InvalidRequest, "the filter has entity type %s twice", c.EntityType)
		case c.MatchType < kmsg.QuotasMatchTypeExact || c.MatchType > kmsg.QuotasMatchTypeAny:
			return f, protocol.Errorf(protocol.InvalidRequest, "match type %d is not 0 (exact), 1 (default) or 2 (any)", c.MatchType)
		case c.MatchType == kmsg.QuotasMatchTypeExact && c.Match == nil:
			return f, protocol.Errorf(protocol.InvalidRequest, "an exact match on %s needs a name", c.EntityType)
		}
		f.byType[c.EntityType] = c
	}
	if _, byIP := f.byType[ipType]; byIP && len(f.byType) > 1 {
		return f, protocol.Errorf(protocol.InvalidRequest, "a filter on ip cannot also be on user or client-id")
	}
	return f, nil
}

func (f quotaFilter) matches(entity zkclient.ClientEntity) bool {
	return f.matchesPart(userType, entity.User) && f.matchesPart(clientIDType, entity.ClientID) && f.matchesPart(ipType, zkclient.EntityName{})
}

func (f quotaFilter) matchesPart(entityType string, name zkclient.EntityName) bool {
	switch c, filtered := f.byType[entityType]; {
	case !filtered:
		return !f.strict || !name.IsSet()
	case c.MatchType == kmsg.QuotasMatchTypeExact:
		return name.Name != "" && name.Name == *c.Match
	case c.MatchType == kmsg.QuotasMatchTypeDefault:
		return name.Default
	}
	return name.IsSet()
}

func (s *session) alterClientQuotas(request *kmsg.AlterClientQuotasRequest, response *kmsg.AlterClientQuotasResponse) {
	for _, wanted := range request.Entries {
		err := s.alterClientQuota(wanted, request.ValidateOnly)
		answer := kmsg.AlterClientQuotasResponseEntry{ErrorCode: int16(protocol.CodeOf(err)), ErrorMessage: protocol.MessageOf(err)}
		for _, part := range wanted.Entity {
			answer.Entity = append(answer.Entity, kmsg.AlterClientQuotasResponseEntryEntity{Type: part.Type, Name: part.Name})
		}
		response.Entries = append(response.Entries, answer)
	}
}

func (s *session) alterClientQuota(wanted kmsg.AlterClientQuotasRequestEntry, validateOnly bool) error {
	entity, err := parseQuotaEntity(wanted.Entity)
	if err != nil {
		return err
	}
	set, remove := map[string]string{}, []string(nil)
	for _, op := range wanted.Ops {
		if err := conf.CheckQuotaKey(op.Key); err != nil {
			return protocol.Errorf(protocol.InvalidRequest, "%v", err)
		}
		if _, repeated := set[op.Key]; repeated || slices.Contains(remove, op.Key) {
			return protocol.Errorf(protocol.InvalidRequest, "%s is changed twice", op.Key)
		}
		if op.Remove {
			remove = append(remove, op.Key)
		} else {
			set[op.Key] = conf.FormatQuota(op.Key, op.Value)
		}
	}
	return s.withZooKeeper(zooKeeperPatience, func(ctx context.Context, zk *zkclient.Session) error {
		return admin.EditClientConfig(ctx, zk, entity, admin.SetAndRemove(set, remove), validateOnly)
	})
}

func parseQuotaEntity(parts []kmsg.AlterClientQuotasRequestEntryEntity) (entity zkclient.ClientEntity, err error) {
	if len(parts) == 0 {
		return entity, protocol.Errorf(protocol.InvalidRequest, "the entity is empty; name a user, a client-id or both")
	}
	for _, part := range parts {
		var name *zkclient.EntityName
		switch part.Type {
		case userType:
			name = &entity.User
		case clientIDType:
			name = &entity.ClientID
		case ipType:
			return entity, protocol.Errorf(protocol.InvalidRequest, "%s", conf.NoAddressQuotas)
		default:
			return entity, protocol.Errorf(protocol.InvalidRequest, "entity type %.100q is not user or client-id", part.Type)
		}
		switch {
		case name.IsSet():
			return entity, protocol.Errorf(protocol.InvalidRequest, "the entity has type %s twice", part.Type)
		case part.Name == nil:
			*name = zkclient.DefaultName
		case *part.Name == "":
			return entity, protocol.Errorf(protocol.InvalidRequest, "the name of the %s is empty; for the default, give null", part.Type)
		default:
			name.Name = *part.Name
		}
	}
	return entity, nil
}

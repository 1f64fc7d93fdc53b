package configs

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/broker/security/scram"
	"gregor/conf"
	"gregor/tools/client"
	"gregor/zkclient"
)

// brokerStore works through Kafka's admin requests, which show no more of a credential than its iterations.
type brokerStore struct{ *client.Client }

// wireTypes has the requests' word for each --entity-type.
var wireTypes = map[string]string{users: "user", clients: "client-id"}

func (b brokerStore) read(ctx context.Context, which selection, credentials bool) (map[zkclient.ClientEntity]map[string]string, error) {
	stored := map[zkclient.ClientEntity]map[string]string{}
	add := func(entity zkclient.ClientEntity, key, value string) {
		if stored[entity] == nil {
			stored[entity] = map[string]string{}
		}
		stored[entity][key] = value
	}
	err := b.readQuotas(ctx, which, add)
	if user := which[0]; err == nil && credentials && len(which) == 1 && user.entityType == users && !user.name.Default {
		err = b.readCredentials(ctx, user.name, add)
	}
	return stored, err
}

func (b brokerStore) readQuotas(ctx context.Context, which selection, add func(entity zkclient.ClientEntity, key, value string)) error {
	request := kmsg.DescribeClientQuotasRequest{Strict: true}
	for _, p := range which {
		component := kmsg.DescribeClientQuotasRequestComponent{EntityType: wireTypes[p.entityType], Match: nameOrNil(p.name)}
		if p.name.Default {
			component.MatchType = kmsg.QuotasMatchTypeDefault
		} else if !p.name.IsSet() {
			component.MatchType = kmsg.QuotasMatchTypeAny
		}
		request.Components = append(request.Components, component)
	}
	response, err := request.RequestWith(ctx, b)
	if err != nil {
		return err
	}
	for _, entry := range response.Entries {
		var entity zkclient.ClientEntity
		for _, p := range entry.Entity {
			name := zkclient.DefaultName
			if p.Name != nil {
				name = zkclient.EntityName{Name: *p.Name}
			}
			if p.Type == wireTypes[users] {
				entity.User = name
			} else {
				entity.ClientID = name
			}
		}
		for _, quota := range entry.Values {
			add(entity, quota.Key, conf.JavaDouble(quota.Value))
		}
	}
	return client.Refusal(response.ErrorCode, response.ErrorMessage)
}

func (b brokerStore) readCredentials(ctx context.Context, user zkclient.EntityName, add func(entity zkclient.ClientEntity, key, value string)) error {
	var request kmsg.DescribeUserSCRAMCredentialsRequest
	if user.IsSet() {
		request.Users = []kmsg.DescribeUserSCRAMCredentialsRequestUser{{Name: user.Name}}
	}
	response, err := request.RequestWith(ctx, b)
	if err != nil {
		return err
	}
	for _, result := range response.Results {
		if err := client.Refusal(result.ErrorCode, result.ErrorMessage); err != nil && !errors.Is(err, kerr.ResourceNotFound) {
			return fmt.Errorf("%v: %w", zkclient.UserEntity(result.User), err)
		}
		for _, info := range result.CredentialInfos {
			if mechanism := scram.Numbered(info.Mechanism); mechanism != nil {
				add(zkclient.UserEntity(result.User), mechanism.Name, fmt.Sprintf("iterations=%d", info.Iterations))
			}
		}
	}
	return client.Refusal(response.ErrorCode, response.ErrorMessage)
}

func (b brokerStore) write(ctx context.Context, entity zkclient.ClientEntity, change clientChange) error {
	var ops []kmsg.AlterClientQuotasRequestEntryOp
	var credentials kmsg.AlterUserSCRAMCredentialsRequest
	for key, value := range change.quotas {
		_, limit, err := conf.ParseQuota(key, value)
		if err != nil {
			return err
		}
		ops = append(ops, kmsg.AlterClientQuotasRequestEntryOp{Key: key, Value: limit})
	}
	for mechanism, p := range change.passwords {
		salt, salted, err := mechanism.SaltPassword(p.text, p.iterations)
		if err != nil {
			return fmt.Errorf("%s: %w", mechanism.Name, err)
		}
		credentials.Upsertions = append(credentials.Upsertions, kmsg.AlterUserSCRAMCredentialsRequestUpsertion{
			Name: entity.User.Name, Mechanism: mechanism.Code, Iterations: int32(p.iterations), Salt: salt, SaltedPassword: salted,
		})
	}
	for _, key := range change.remove {
		if mechanism := scram.Named(key); mechanism != nil {
			credentials.Deletions = append(credentials.Deletions, kmsg.AlterUserSCRAMCredentialsRequestDeletion{Name: entity.User.Name, Mechanism: mechanism.Code})
		} else {
			ops = append(ops, kmsg.AlterClientQuotasRequestEntryOp{Key: key, Remove: true})
		}
	}
	switch {
	case len(ops) == 0:
		return b.writeCredentials(ctx, &credentials)
	case len(credentials.Upsertions)+len(credentials.Deletions) == 0:
		return b.writeQuotas(ctx, entity, ops)
	}
	return errors.New("brokers cannot change quotas and SCRAM credentials together; give a command for each")
}

func (b brokerStore) writeQuotas(ctx context.Context, entity zkclient.ClientEntity, ops []kmsg.AlterClientQuotasRequestEntryOp) error {
	entry := kmsg.AlterClientQuotasRequestEntry{Ops: ops}
	for entityType, wireType := range wireTypes {
		if name := *(part{entityType: entityType}).in(&entity); name.IsSet() {
			entry.Entity = append(entry.Entity, kmsg.AlterClientQuotasRequestEntryEntity{Type: wireType, Name: nameOrNil(name)})
		}
	}
	response, err := (&kmsg.AlterClientQuotasRequest{Entries: []kmsg.AlterClientQuotasRequestEntry{entry}}).RequestWith(ctx, b)
	if err != nil {
		return err
	}
	for _, answer := range response.Entries {
		err = cmp.Or(err, client.Refusal(answer.ErrorCode, answer.ErrorMessage))
	}
	return err
}

func (b brokerStore) writeCredentials(ctx context.Context, request *kmsg.AlterUserSCRAMCredentialsRequest) error {
	response, err := request.RequestWith(ctx, b)
	if err != nil {
		return err
	}
	for _, result := range response.Results {
		err = cmp.Or(err, client.Refusal(result.ErrorCode, result.ErrorMessage))
	}
	return err
}

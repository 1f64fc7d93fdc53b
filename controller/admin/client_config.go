package admin

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"gregor/conf"
	"gregor/protocol"
	"gregor/zkclient"
)

// IsCredentialKey reports whether a key of a user's config holds a SCRAM credential.
func IsCredentialKey(key string) bool { return strings.HasPrefix(key, "SCRAM-") }

// EditClientConfig changes the config of a user or client id, all or none, and tells
// the brokers. It checks the quotas that change; a credential is for the caller to make well.
func EditClientConfig(ctx context.Context, session *zkclient.Session, entity zkclient.ClientEntity, edit ConfigEdit, validateOnly bool) error {
	err := session.UpdateClientConfig(ctx, entity, edit.checked(validateOnly, func(changed map[string]string) error {
		_, isUser := entity.UserName()
		for _, key := range slices.Sorted(maps.Keys(changed)) {
			if isUser && IsCredentialKey(key) {
				continue
			}
			if _, _, err := conf.ParseQuota(key, changed[key]); err != nil {
				return protocol.Errorf(protocol.InvalidRequest, "%v", err)
			}
		}
		return nil
	}))
	if errors.Is(err, errOnlyValidating) {
		return nil
	}
	return sessionError("the config of "+entity.String(), err)
}

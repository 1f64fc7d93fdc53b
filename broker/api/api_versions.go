package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/protocol"
)

func (*session) apiVersions(_ *kmsg.ApiVersionsRequest, response *kmsg.ApiVersionsResponse) {
	for api := range protocol.APIs() {
		response.ApiKeys = append(response.ApiKeys, versionRange(api))
	}
}

// apiVersionsTooNew is at version 0, which every client can read, and says which versions to try instead.
func apiVersionsTooNew() *kmsg.ApiVersionsResponse {
	response := kmsg.NewPtrApiVersionsResponse()
	response.ErrorCode = int16(protocol.UnsupportedVersion)
	response.ApiKeys = append(response.ApiKeys, versionRange(protocol.LookupAPI(kmsg.ApiVersions)))
	return response
}

func versionRange(api *protocol.API) kmsg.ApiVersionsResponseApiKey {
	return kmsg.ApiVersionsResponseApiKey{ApiKey: api.Key.Int16(), MinVersion: api.MinVersion, MaxVersion: api.MaxVersion}
}

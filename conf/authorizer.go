package conf

import "slices"

var authorizerSettings = slices.Concat(
	inert("no ACLs yet", keys{boolean, `allow.everyone.if.no.acl.found`}, keys{word, `super.users`}),
	refused(&refusal{isOn, "Gregor has no authorizer yet, and would let every client do everything"},
		keys{word, `authorizer.class.name`}),
)

// Authorizer says whether ACLs are enforced, and who is above them.
type Authorizer struct{}

func (*reader) resolveAuthorizer(*Broker) error { return nil }

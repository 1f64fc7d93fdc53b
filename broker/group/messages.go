package group

import (
	"time"

	"gregor/protocol"
)

// Identity names a member. InstanceID is nil unless the member is static.
type Identity struct {
	MemberID   string
	InstanceID *string
}

// Claim is what a request says of its sender. One from outside the group has a negative generation and no identity.
type Claim struct {
	Identity
	Generation int32
}

// Protocol is one way of dividing the work. Its metadata is for the group's leader to interpret.
type Protocol struct {
	Name     string
	Metadata []byte
}

// Profile is what a member says of itself each time that it joins.
type Profile struct {
	ClientID, ClientHost             string
	SessionTimeout, RebalanceTimeout time.Duration
	// Protocols has the preferred one first.
	Protocols []Protocol
}

// withDefaults serves clients and records from before there was a rebalance timeout.
func (p Profile) withDefaults() Profile {
	if p.RebalanceTimeout <= 0 {
		p.RebalanceTimeout = p.SessionTimeout
	}
	return p
}

// Join asks for a place in a group's next generation. The group keeps its bytes.
type Join struct {
	Identity
	Profile
	ProtocolType string
	// TakesMemberID says that the client can be given an id first, and admitted only when it returns with it.
	TakesMemberID bool
}

func (j *Join) fitsRecord() error {
	longest := len(j.ProtocolType)
	if j.InstanceID != nil {
		longest = max(longest, len(*j.InstanceID))
	}
	for _, p := range j.Protocols {
		longest = max(longest, len(p.Name))
	}
	if longest > protocol.MaxStringBytes {
		return protocol.InvalidRequest
	}
	return nil
}

// Sync asks for a member's assignment. The leader's brings everyone's, whose bytes the group keeps.
type Sync struct {
	Claim
	// ProtocolType and Protocol are checked unless they are nil.
	ProtocolType, Protocol *string
	Assignments            map[string][]byte // by member id
}

// Member describes a member. Its bytes must not be changed.
type Member struct {
	Identity
	ClientID, ClientHost string
	Metadata, Assignment []byte
}

// Answer ends a Join or a Sync.
type Answer struct {
	Err error
	// MemberID is the joiner's, also with some errors.
	MemberID               string
	Generation             int32
	ProtocolType, Protocol string
	Leader                 string
	// Members is for the leader's Join, and Assignment for a Sync.
	Members    []Member
	Assignment []byte
}

// Description is a group as an administrator sees it.
type Description struct {
	ID           string
	State        State
	ProtocolType string
	// Protocol, and the members' metadata and assignments, are given only while the group is stable.
	Protocol string
	Members  []Member
}

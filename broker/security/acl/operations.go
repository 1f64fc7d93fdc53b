package acl

import "github.com/twmb/franz-go/pkg/kmsg"

// operations is a set, with a bit for each operation's number.
type operations uint16

const everyOperation = ^operations(0)

func setOf(members ...kmsg.ACLOperation) (set operations) {
	for _, operation := range members {
		set |= 1 << uint8(operation)
	}
	return set
}

func (s operations) has(operation kmsg.ACLOperation) bool { return s&setOf(operation) != 0 }

// covered returns what an entry for this operation is about.
func covered(operation kmsg.ACLOperation) operations {
	if operation == kmsg.ACLOperationAll {
		return everyOperation
	}
	return setOf(operation)
}

// withImplied adds what comes with being allowed these. A denial implies nothing.
func (s operations) withImplied() operations {
	if s&implyDescribe != 0 {
		s |= setOf(kmsg.ACLOperationDescribe)
	}
	if s.has(kmsg.ACLOperationAlterConfigs) {
		s |= setOf(kmsg.ACLOperationDescribeConfigs)
	}
	return s
}

var implyDescribe = setOf(kmsg.ACLOperationRead, kmsg.ACLOperationWrite, kmsg.ACLOperationDelete, kmsg.ACLOperationAlter)

var supported = map[kmsg.ACLResourceType]operations{
	kmsg.ACLResourceTypeTopic: setOf(kmsg.ACLOperationRead, kmsg.ACLOperationWrite, kmsg.ACLOperationCreate, kmsg.ACLOperationDelete,
		kmsg.ACLOperationAlter, kmsg.ACLOperationDescribe, kmsg.ACLOperationDescribeConfigs, kmsg.ACLOperationAlterConfigs),
	kmsg.ACLResourceTypeGroup: setOf(kmsg.ACLOperationRead, kmsg.ACLOperationDelete, kmsg.ACLOperationDescribe),
	kmsg.ACLResourceTypeCluster: setOf(kmsg.ACLOperationCreate, kmsg.ACLOperationAlter, kmsg.ACLOperationDescribe, kmsg.ACLOperationClusterAction,
		kmsg.ACLOperationDescribeConfigs, kmsg.ACLOperationAlterConfigs, kmsg.ACLOperationIdempotentWrite),
	kmsg.ACLResourceTypeTransactionalId: setOf(kmsg.ACLOperationWrite, kmsg.ACLOperationDescribe),
	kmsg.ACLResourceTypeDelegationToken: setOf(kmsg.ACLOperationDescribe),
	kmsg.ACLResourceTypeUser:            setOf(kmsg.ACLOperationCreateTokens, kmsg.ACLOperationDescribeTokens),
}

// Supports reports whether an operation means anything on this type of resource.
func Supports(resource kmsg.ACLResourceType, operation kmsg.ACLOperation) bool {
	return supported[resource]&covered(operation) != 0
}

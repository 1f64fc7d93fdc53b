package embedded

type opcode int32

const (
	opError        opcode = -1
	opCreate       opcode = 1
	opDelete       opcode = 2
	opExists       opcode = 3
	opGetData      opcode = 4
	opSetData      opcode = 5
	opGetACL       opcode = 6
	opSetACL       opcode = 7
	opGetChildren  opcode = 8
	opSync         opcode = 9
	opPing         opcode = 11
	opGetChildren2 opcode = 12
	opCheck        opcode = 13
	opMulti        opcode = 14
	opCreate2      opcode = 15
	opAuth         opcode = 100
	opSetWatches   opcode = 101
	opCloseSession opcode = -11
)

// code is the outcome of a request, as the client sees it.
type code int32

const (
	codeOK                      code = 0
	codeRuntimeInconsistency    code = -2
	codeMarshallingError        code = -5
	codeUnimplemented           code = -6
	codeBadArguments            code = -8
	codeNoNode                  code = -101
	codeNoAuth                  code = -102
	codeBadVersion              code = -103
	codeNoChildrenForEphemerals code = -108
	codeNodeExists              code = -110
	codeNotEmpty                code = -111
	codeInvalidACL              code = -114
	codeAuthFailed              code = -115
)

type eventType int32

const (
	nodeCreated         eventType = 1
	nodeDeleted         eventType = 2
	nodeDataChanged     eventType = 3
	nodeChildrenChanged eventType = 4
)

// A create's mode is a set of these two flags, or, from modeContainer to
// modeLast, one of the container and TTL kinds.
const (
	flagEphemeral  = 1
	flagSequential = 2
	modeContainer  = 4
	modeLast       = 6
)

const (
	protocolVersion = 0
	passwordBytes   = 16
	anyVersion      = -1

	// A watch event looks like a reply with this xid and zxid.
	eventXid           = -1
	eventZxid          = -1
	stateSyncConnected = 3
)

func encodeReplyHeader(xid int32, zxid int64, result code) *encoder {
	e := &encoder{buf: make([]byte, 0, 16)}
	e.int32(xid)
	e.int64(zxid)
	e.int32(int32(result))
	return e
}

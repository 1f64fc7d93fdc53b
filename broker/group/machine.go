package group

import (
	"fmt"
	"time"

	"gregor/conf"
	"gregor/protocol"
)

// newcomerPatience bounds the wait of a member that has never been answered, as in Kafka. Its client may be long gone.
const newcomerPatience = 5 * time.Minute

// surroundings is all that machines know of the world. The runner sets the time
// before each event, and carries out the actions after it.
type surroundings struct {
	settings *conf.Groups
	now      time.Time
	// unique returns text that it has never returned before.
	unique func() string
	// store is the one action that cannot be left until later, since the answers depend on
	// how it went. It puts a group's record at the end of the log, and waits for nothing.
	store func(*machine) error
	// affords reports whether a group may take that many more bytes of memory.
	affords func(m *machine, growth int) bool
	// maxMemberBytes bounds the protocols of one member, unless it is zero.
	maxMemberBytes int

	replies []reply
	notes   []string
}

// call is a Join or a Sync. Each gets exactly one reply, unless it is abandoned.
type call struct {
	// member is set once the call has to wait.
	member *member
	done   chan reply
}

type reply struct {
	Answer
	to *call
	// after is how far the log must be committed before the client may have the answer.
	after int64
}

// machine is one group's side of the membership protocol. Its events are join,
// sync, heartbeat, leave, abandon, tick and stop. It has no clock, lock or I/O.
type machine struct {
	*surroundings
	id    string
	state State
	// since is when the state was entered, in Unix milliseconds.
	since      int64
	generation int32
	// protocolType is empty for a group that has only ever kept offsets.
	protocolType, protocol string
	leader                 *member

	roster
	// invited holds those that have been given an id and have yet to return with it.
	invited      map[string]*member
	invitedBytes int
	deadlines    deadlines
	// rebalance is nil once the group waits for nobody.
	rebalance *rebalance
}

func newMachine(around *surroundings, id string) machine {
	return machine{surroundings: around, id: id, state: Empty, since: noTime}
}

func (m *machine) note(format string, args ...any) {
	m.notes = append(m.notes, fmt.Sprintf(format, args...))
}

func (m *machine) answer(c *call, a Answer) { m.replies = append(m.replies, reply{Answer: a, to: c}) }

// standing returns the answer that tells a member of the present generation.
func (m *machine) standing(mb *member) Answer {
	return Answer{MemberID: mb.MemberID, Generation: m.generation, ProtocolType: m.protocolType, Protocol: m.protocol, Leader: m.leader.MemberID}
}

// identify finds the member that a request names.
func (m *machine) identify(who Identity) (*member, error) {
	switch mb := m.find(who); {
	case mb == nil:
		return nil, protocol.UnknownMemberID
	case mb.MemberID != who.MemberID:
		return nil, protocol.FencedInstanceID
	default:
		return mb, nil
	}
}

// verify is identify for a member that must be of the present generation.
func (m *machine) verify(claim Claim) (*member, error) {
	mb, err := m.identify(claim.Identity)
	if err == nil && claim.Generation != m.generation {
		return nil, protocol.IllegalGeneration
	}
	return mb, err
}

// renew restarts a member's session. It cannot send heartbeats while its request waits, so none are expected.
func (m *machine) renew(mb *member) {
	switch {
	case mb.joining != nil && mb.newcomer:
		m.deadlines.set(mb, m.now.Add(newcomerPatience))
	case mb.joining != nil || mb.syncing != nil:
		m.deadlines.set(mb, time.Time{})
	default:
		m.deadlines.set(mb, m.now.Add(mb.SessionTimeout))
	}
}

// release takes the request that a member has waiting, if any, and leaves it to be answered.
func (m *machine) release(mb *member) (c *call) {
	switch {
	case mb.joining != nil:
		c, mb.joining = mb.joining, nil
		m.rebalance.joined--
	case mb.syncing != nil:
		c, mb.syncing = mb.syncing, nil
	default:
		return nil
	}
	m.renew(mb)
	return c
}

// refuse fails the request that a member has waiting, if any.
func (m *machine) refuse(mb *member, err error) {
	if c := m.release(mb); c != nil {
		m.answer(c, Answer{Err: err, MemberID: mb.MemberID})
	}
}

func (m *machine) heartbeat(claim Claim) error {
	mb, err := m.verify(claim)
	if err != nil {
		return err
	}
	if m.renew(mb); m.state == PreparingRebalance {
		return protocol.RebalanceInProgress
	}
	return nil
}

// admitCommit says whether the sender may commit offsets. A member's own commit counts as its heartbeat.
func (m *machine) admitCommit(claim Claim, transactional bool) error {
	// Older producers cannot say which member they commit for.
	if claim.Generation < 0 && (m.state == Empty || transactional && claim.Identity == Identity{}) {
		return nil
	}
	mb, err := m.verify(claim)
	switch {
	case err != nil || transactional:
		return err
	case m.state == CompletingRebalance:
		return protocol.RebalanceInProgress
	}
	m.renew(mb)
	return nil
}

// leave removes a member. An administrator may name a static one by its instance id alone.
func (m *machine) leave(who Identity) error {
	if invited := m.invited[who.MemberID]; invited != nil {
		m.uninvite(invited)
		m.tryToCompleteJoin()
		return nil
	}
	if mb := m.find(who); mb != nil && who.MemberID == "" {
		who = mb.Identity
	}
	mb, err := m.identify(who)
	if err == nil {
		m.dismiss(mb, "left")
	}
	return err
}

// abandon takes back a call whose client has gone. A newcomer goes with it, since
// its client may not know its id. Any other member has its session to return in.
func (m *machine) abandon(c *call) {
	mb := c.member
	if mb == nil || c != mb.joining && c != mb.syncing {
		return
	}
	if m.release(mb); mb.newcomer {
		m.dismiss(mb, "hung up before it was admitted")
	}
}

// dismiss removes a member, and has the others share its work.
func (m *machine) dismiss(mb *member, why string) {
	m.drop(mb, why)
	m.prepareRebalance("a member is gone")
	m.tryToCompleteJoin()
}

func (m *machine) drop(mb *member, why string) {
	m.note("member %q %s", mb.MemberID, why)
	m.refuse(mb, protocol.UnknownMemberID)
	m.deadlines.set(mb, time.Time{})
	if m.remove(mb); m.leader == mb {
		m.leader = nil
	}
}

// nextTick returns when the machine next needs a tick, or zero for never.
func (m *machine) nextTick() (next time.Time) {
	if m.rebalance != nil {
		next = m.rebalance.due
	}
	if len(m.deadlines) > 0 && (next.IsZero() || m.deadlines[0].deadline.Before(next)) {
		next = m.deadlines[0].deadline
	}
	return next
}

// tick acts on the deadlines that have passed, in their order.
func (m *machine) tick() {
	for next := m.nextTick(); !next.IsZero() && !next.After(m.now); next = m.nextTick() {
		if len(m.deadlines) == 0 || m.deadlines[0].deadline.After(next) {
			m.endWait()
		} else if mb := m.deadlines[0]; m.invited[mb.MemberID] == mb {
			m.uninvite(mb)
			m.tryToCompleteJoin()
		} else {
			m.dismiss(mb, "let its session expire")
		}
	}
}

// stop sends every waiting client to the next coordinator. No event may follow.
func (m *machine) stop() {
	for _, mb := range m.members {
		m.refuse(mb, protocol.NotCoordinator)
	}
}

func (m *machine) describe() Description {
	d := Description{ID: m.id, State: m.state, ProtocolType: m.protocolType, Members: m.describeMembers()}
	if m.state == Stable {
		d.Protocol = m.protocol
		return d
	}
	for i := range d.Members {
		d.Members[i].Metadata, d.Members[i].Assignment = nil, nil
	}
	return d
}

func (m *machine) describeMembers() []Member {
	members := make([]Member, len(m.members))
	for i, mb := range m.members {
		members[i] = Member{mb.Identity, mb.ClientID, mb.ClientHost, mb.metadata(m.protocol), mb.assignment}
	}
	return members
}

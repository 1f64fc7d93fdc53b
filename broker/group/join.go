package group

import (
	"fmt"
	"slices"
	"time"

	"gregor/protocol"
)

func (m *machine) join(j Join, c *call) {
	j.Protocols = withoutRepeats(j.Protocols)
	j.Profile = j.withDefaults()
	err := m.vet(&j)
	switch mb, invited := m.find(j.Identity), m.invited[j.MemberID]; {
	case err != nil:
	case !m.hasRoomFor(mb):
		if mb != nil {
			m.dismiss(mb, "is over group.max.size")
		} else if invited != nil {
			m.uninvite(invited)
			m.tryToCompleteJoin()
		}
		j.MemberID, err = "", protocol.GroupMaxSizeReached
	case mb == nil && invited == nil && j.MemberID != "":
		err = protocol.UnknownMemberID
	case !m.affords(m, m.growthBy(&j, mb)):
		err = protocol.GroupMaxSizeReached
	case j.MemberID == "" && mb != nil:
		m.replace(mb, j, c)
	case j.MemberID == "" && j.InstanceID == nil && j.TakesMemberID:
		j.MemberID, err = m.invite(j)
	case j.MemberID == "":
		j.MemberID = m.newMemberID(j)
		m.admit(j, c)
	case invited != nil && j.InstanceID == nil:
		m.uninvite(invited)
		m.admit(j, c)
	default:
		if mb, err = m.identify(j.Identity); err == nil {
			m.rejoin(mb, j, c)
		}
	}
	if err != nil {
		m.answer(c, Answer{Err: err, MemberID: j.MemberID})
	}
}

func (m *machine) vet(j *Join) error {
	switch {
	case j.SessionTimeout < m.settings.MinSessionTimeout || j.SessionTimeout > m.settings.MaxSessionTimeout:
		return protocol.InvalidSessionTimeout
	case j.ProtocolType == "" || len(m.members) > 0 && j.ProtocolType != m.protocolType || !slices.ContainsFunc(j.Protocols, m.allOffer):
		return protocol.InconsistentGroupProtocol
	case m.maxMemberBytes > 0 && j.metadataBytes() > m.maxMemberBytes:
		return protocol.MessageTooLarge
	}
	return j.fitsRecord()
}

// hasRoomFor takes nil for a stranger. In a rebalance the places go to those that
// come first, which is how a group shrinks to a limit that has been lowered.
func (m *machine) hasRoomFor(mb *member) bool {
	if m.state == PreparingRebalance {
		return mb != nil && mb.joining != nil || m.rebalance.joined < m.settings.MaxSize
	}
	return mb != nil || len(m.members) < m.settings.MaxSize
}

func (m *machine) newMemberID(j Join) string {
	name := j.ClientID
	if j.InstanceID != nil {
		name = *j.InstanceID
	}
	return fmt.Sprintf("%.1000s-%s", name, m.unique())
}

// invite gives out an id without a place, so that a client which keeps retrying its first join leaves no members behind.
func (m *machine) invite(j Join) (memberID string, answer error) {
	if len(m.invited) >= max(m.settings.MaxSize, minInvitations) {
		return "", protocol.GroupMaxSizeReached
	}
	mb := &member{Identity: Identity{MemberID: m.newMemberID(j)}}
	if m.invited == nil {
		m.invited = map[string]*member{}
	}
	m.invited[mb.MemberID] = mb
	m.invitedBytes += mb.weight()
	m.deadlines.set(mb, m.now.Add(j.SessionTimeout))
	return mb.MemberID, protocol.MemberIDRequired
}

func (m *machine) uninvite(mb *member) {
	m.deadlines.set(mb, time.Time{})
	m.invitedBytes -= mb.weight()
	if delete(m.invited, mb.MemberID); len(m.invited) == 0 {
		m.invited = nil
	}
}

func (m *machine) admit(j Join, c *call) {
	mb := &member{Identity: j.Identity, Profile: j.Profile, newcomer: true}
	m.add(mb)
	if m.protocolType = j.ProtocolType; m.state == PreparingRebalance {
		m.rebalance.grew = true
	}
	m.awaitGeneration(mb, c, "is new")
}

// rejoin starts no rebalance for a member that has only missed its answer. The leader of a
// stable group joins to ask for one, since it watches what the assignment depends on.
func (m *machine) rejoin(mb *member, j Join, c *call) {
	if mb.offersJust(j.Protocols) && (m.state == CompletingRebalance || m.state == Stable && mb != m.leader) {
		m.renew(mb)
		m.answer(c, m.joined(mb))
		return
	}
	m.update(mb, mb.MemberID, j.Profile)
	m.awaitGeneration(mb, c, "joined again")
}

// replace gives a static member's place to its next life, and fences the last one.
func (m *machine) replace(mb *member, j Join, c *call) {
	m.refuse(mb, protocol.FencedInstanceID)
	formerID, formerProfile := mb.MemberID, mb.Profile
	if m.state != Stable {
		m.update(mb, m.newMemberID(j), j.Profile)
		m.awaitGeneration(mb, c, "restarted")
		return
	}
	// Told that it leads, it would make an assignment that a stable group ignores.
	a := m.standing(mb)
	if m.update(mb, m.newMemberID(j), j.Profile); m.elect() != m.protocol {
		m.awaitGeneration(mb, c, "restarted with other protocols")
		return
	}
	if err := m.store(m); err != nil {
		m.update(mb, formerID, formerProfile)
		m.answer(c, Answer{Err: err})
		return
	}
	m.renew(mb)
	a.MemberID = mb.MemberID
	m.answer(c, a)
}

// awaitGeneration holds a member's join until the next generation begins.
func (m *machine) awaitGeneration(mb *member, c *call, why string) {
	if m.state != PreparingRebalance {
		m.prepareRebalance(fmt.Sprintf("member %q %s", mb.MemberID, why))
	}
	m.refuse(mb, protocol.RebalanceInProgress) // an earlier attempt
	mb.joining, c.member = c, mb
	m.renew(mb)
	if m.rebalance.joined++; m.rebalance.due.IsZero() {
		m.rebalance.due = m.now.Add(m.rebalanceTimeout())
	}
	m.tryToCompleteJoin()
}

func (m *machine) joined(mb *member) Answer {
	a := m.standing(mb)
	if mb == m.leader {
		a.Members = m.describeMembers()
	}
	return a
}

package group

import (
	"bytes"
	"container/heap"
	"slices"
	"time"
)

// member is one client of a group, or one that has been given an id and has yet to return with it.
type member struct {
	Identity
	Profile
	assignment []byte

	// joining and syncing are its requests that await their answers.
	joining, syncing *call
	// newcomer holds until it has been part of a generation.
	newcomer bool
	// synced says that it has asked for this generation's assignment.
	synced bool

	// deadline is when it counts as gone, and zero while the group keeps it waiting.
	deadline time.Time
	// place and rank are its indexes in the roster and among the deadlines.
	place, rank int
}

func (mb *member) metadata(protocolName string) []byte {
	for _, p := range mb.Protocols {
		if p.Name == protocolName {
			return p.Metadata
		}
	}
	return nil
}

func (mb *member) offersJust(protocols []Protocol) bool {
	return slices.EqualFunc(mb.Protocols, protocols, func(a, b Protocol) bool {
		return a.Name == b.Name && bytes.Equal(a.Metadata, b.Metadata)
	})
}

// roster is the members of a group. Only elect takes longer in a larger one.
type roster struct {
	members    []*member
	byID       map[string]*member
	byInstance map[string]*member
	// support counts the members that offer each protocol.
	support map[string]int
	// memberBytes is their weight.
	memberBytes int
}

func (r *roster) add(mb *member) {
	if len(r.members) == 0 {
		r.byID, r.byInstance, r.support = map[string]*member{}, map[string]*member{}, map[string]int{}
	}
	mb.place, r.members = len(r.members), append(r.members, mb)
	if r.byID[mb.MemberID] = mb; mb.InstanceID != nil {
		r.byInstance[*mb.InstanceID] = mb
	}
	r.count(mb, 1)
}

func (r *roster) remove(mb *member) {
	last := len(r.members) - 1
	if last == 0 {
		*r = roster{}
		return
	}
	r.members[mb.place], r.members[last].place = r.members[last], mb.place
	r.members = slices.Delete(r.members, last, last+1)
	if delete(r.byID, mb.MemberID); mb.InstanceID != nil {
		delete(r.byInstance, *mb.InstanceID)
	}
	r.count(mb, -1)
}

// update gives a member another id and profile.
func (r *roster) update(mb *member, id string, profile Profile) {
	delete(r.byID, mb.MemberID)
	r.count(mb, -1)
	mb.MemberID, mb.Profile, r.byID[id] = id, profile, mb
	r.count(mb, 1)
}

func (r *roster) assign(mb *member, assignment []byte) {
	r.memberBytes += len(assignment) - len(mb.assignment)
	mb.assignment = assignment
}

func (r *roster) count(mb *member, change int) {
	r.memberBytes += change * mb.weight()
	for _, p := range mb.Protocols {
		if r.support[p.Name] += change; r.support[p.Name] == 0 {
			delete(r.support, p.Name)
		}
	}
}

// find goes by the instance id if there is one, so the result may have another member id.
func (r *roster) find(who Identity) *member {
	if who.InstanceID != nil {
		return r.byInstance[*who.InstanceID]
	}
	return r.byID[who.MemberID]
}

func (r *roster) allOffer(p Protocol) bool { return r.support[p.Name] == len(r.members) }

// elect lets each member vote for the first of its protocols that all offer. Admission sees to it that there is one.
func (r *roster) elect() (winner string) {
	votes := map[string]int{}
	for _, mb := range r.members {
		choice := mb.Protocols[slices.IndexFunc(mb.Protocols, r.allOffer)].Name
		if votes[choice]++; votes[choice] > votes[winner] {
			winner = choice
		}
	}
	return winner
}

// withoutRepeats keeps the first protocol of each name, so that nobody is counted twice.
func withoutRepeats(protocols []Protocol) []Protocol {
	seen := map[string]bool{}
	// The copy lets go of the repeats' places.
	return slices.Clone(slices.DeleteFunc(protocols, func(p Protocol) bool {
		repeated := seen[p.Name]
		seen[p.Name] = true
		return repeated
	}))
}

// deadlines is a heap of the members that have one.
type deadlines []*member

// set moves a member's deadline, or with the zero time removes it.
func (d *deadlines) set(mb *member, deadline time.Time) {
	had := !mb.deadline.IsZero()
	switch mb.deadline = deadline; {
	case had && deadline.IsZero():
		heap.Remove(d, mb.rank)
	case had:
		heap.Fix(d, mb.rank)
	case !deadline.IsZero():
		heap.Push(d, mb)
	}
}

func (d deadlines) Len() int           { return len(d) }
func (d deadlines) Less(i, j int) bool { return d[i].deadline.Before(d[j].deadline) }

func (d deadlines) Swap(i, j int) {
	d[i], d[j] = d[j], d[i]
	d[i].rank, d[j].rank = i, j
}

func (d *deadlines) Push(x any) {
	mb := x.(*member)
	mb.rank, *d = len(*d), append(*d, mb)
}

func (d *deadlines) Pop() any {
	last := len(*d) - 1
	mb := (*d)[last]
	*d = slices.Delete(*d, last, last+1)
	return mb
}

package group

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"gregor/conf"
	"gregor/protocol"
	"gregor/protocol/record"
)

var dawn = time.UnixMilli(1_700_000_000_000)

// world is one machine with its clients, clock and log.
type world struct {
	machine
	clients map[string]*client
	// waiting has the calls that are owed a reply.
	waiting map[*call]request
	// last is the group's latest record.
	last       *record.Record
	storeFails bool
	transcript strings.Builder
}

// client remembers what it is told, as a real one would.
type client struct {
	name string
	Join
	generation int32
	members    []Member
	call       *call
}

type request struct {
	*client
	kind string
}

func newWorld() *world {
	w := &world{clients: map[string]*client{}, waiting: map[*call]request{}}
	issued := 0
	w.machine = newMachine(&surroundings{
		settings: &conf.Groups{MinSessionTimeout: time.Second, MaxSessionTimeout: time.Hour, MaxSize: math.MaxInt32},
		now:      dawn, store: w.keep, unique: func() string { issued++; return strconv.Itoa(issued) },
		affords: func(*machine, int) bool { return true },
	}, "g")
	return w
}

func (w *world) say(format string, args ...any) {
	fmt.Fprintf(&w.transcript, "  "+format+"\n", args...)
}

func (w *world) keep(m *machine) error {
	if w.storeFails {
		w.note("store fails")
		return protocol.CoordinatorNotAvailable
	}
	var b batch
	b.addGroup(m)
	w.last = &b.records[0]
	w.note("store generation %d %v", m.generation, ids(m.describeMembers()))
	return nil
}

func ids(members []Member) (ids []string) {
	for _, m := range members {
		ids = append(ids, m.MemberID)
	}
	return ids
}

func (w *world) client(name string) *client {
	if w.clients[name] == nil {
		w.clients[name] = &client{name: name, generation: -1, Join: Join{ProtocolType: "consumer", Profile: Profile{
			ClientID: name, SessionTimeout: 10 * time.Second, RebalanceTimeout: 30 * time.Second, Protocols: []Protocol{{Name: "range"}},
		}}}
	}
	return w.clients[name]
}

func (c *client) claim() Claim { return Claim{c.Identity, c.generation} }

func (w *world) begin(c *client, kind string) *call {
	c.call = &call{}
	w.waiting[c.call] = request{c, kind}
	return c.call
}

func (w *world) sendJoin(c *client) {
	j := c.Join
	j.Protocols = append([]Protocol(nil), j.Protocols...)
	w.join(j, w.begin(c, "join"))
}

func (w *world) sendSync(c *client) {
	s := Sync{Claim: c.claim(), Assignments: map[string][]byte{}}
	for _, m := range c.members {
		s.Assignments[m.MemberID] = fmt.Appendf(nil, "%s/%d", m.MemberID, c.generation)
	}
	w.sync(s, w.begin(c, "sync"))
}

func (w *world) hangUp(c *client) {
	if _, waits := w.waiting[c.call]; waits {
		delete(w.waiting, c.call)
		w.abandon(c.call)
	}
}

func (w *world) wait(d time.Duration) {
	end := w.now.Add(d)
	for next := w.nextTick(); !next.IsZero() && !next.After(end); next = w.nextTick() {
		w.now = next
		w.say("at %v", w.now.Sub(dawn))
		w.tick()
		w.deliver()
	}
	w.now = end
}

// failOver replaces the machine with one that knows only the log.
func (w *world) failOver() error {
	w.stop()
	if w.machine = newMachine(w.surroundings, w.id); w.last != nil {
		if err := w.restore(w.last); err != nil {
			return err
		}
	}
	w.resume()
	return nil
}

// deliver carries out the machine's actions.
func (w *world) deliver() {
	for _, note := range w.notes {
		w.say("%s", note)
	}
	for _, r := range w.replies {
		to, owed := w.waiting[r.to]
		if !owed {
			panic("a call is answered twice, or after it was abandoned")
		}
		delete(w.waiting, r.to)
		w.say("to %s: %s %s", to.name, to.kind, to.hear(r.Answer))
	}
	w.notes, w.replies = nil, nil
}

func (r request) hear(a Answer) string {
	switch code := protocol.CodeOf(a.Err); {
	case code == protocol.MemberIDRequired:
		r.MemberID = a.MemberID
		return fmt.Sprint(code, " ", a.MemberID)
	case code == protocol.UnknownMemberID:
		r.MemberID = ""
		return code.Error()
	case code != protocol.None:
		return code.Error()
	case r.kind == "sync":
		return cmp.Or(string(a.Assignment), "with no assignment")
	}
	r.MemberID, r.generation, r.members = a.MemberID, a.Generation, a.Members
	return fmt.Sprintf("as %s, generation %d, %s, led by %s %v", a.MemberID, a.Generation, a.Protocol, a.Leader, ids(a.Members))
}

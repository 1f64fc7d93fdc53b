package embedded_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/go-zookeeper/zk"

	"gregor/zkclient/zktest"
)

func TestRandomOperationsMatchApache(t *testing.T) {
	t.Parallel()
	const seeds, steps = 6, 600
	apache, ours := zktest.Apache(t), zktest.Embedded(t)
	for seed := range uint64(seeds) {
		want, got := newWalk(t, apache, seed), newWalk(t, ours, seed)
		for step := range steps {
			if w, g := want.step(), got.step(); w != g {
				t.Fatalf("seed %d, step %d:\napache:   %s\nembedded: %s", seed, step, w, g)
			}
		}
	}
}

// walk draws operations for two sessions from a seed and describes what they
// return, free of whatever rightly differs between servers.
type walk struct {
	*rand.Rand
	t          *testing.T
	addr, root string
	clients    [2]*client
	sequential string
	// guarded walks use ACLs that forbid things, and change identities.
	guarded bool
	// names numbers zxids and session ids in the order they are first seen.
	names map[int64]int
}

func newWalk(t *testing.T, addr string, seed uint64) *walk {
	w := &walk{
		Rand: rand.New(rand.NewPCG(seed, 0)), t: t, addr: addr,
		clients: [2]*client{connect(t, addr), connect(t, addr)}, names: map[int64]int{0: 0}, guarded: seed%2 == 1,
	}
	w.root = w.clients[0].create(fmt.Sprintf("/seed-%d", seed), 0)
	w.sequential = w.root + "/none"
	return w
}

func pick[T any](w *walk, choices ...T) T { return choices[w.IntN(len(choices))] }

func (w *walk) path() string {
	if w.IntN(8) == 0 {
		return w.sequential
	}
	return w.root + pick(w, "/a", "/b", "/c") + pick(w, "", "", "", "/a", "/b", "/a/a")
}

func (w *walk) version() int32 { return pick[int32](w, -1, -1, -1, 0, 0, 1, 2) }

func (w *walk) data() []byte { return pick(w, nil, []byte{}, []byte("x"), []byte("longer")) }

func (w *walk) acl() []zk.ACL {
	if w.guarded && w.IntN(3) > 0 {
		acl := []zk.ACL{w.grant()}
		for w.IntN(2) == 0 {
			acl = append(acl, w.grant())
		}
		return acl
	}
	return pick(w, open, open, open, open, open, nil, slices.Concat(open, zk.DigestACL(zk.PermRead, "u", "p")))
}

func (w *walk) grant() zk.ACL {
	permissions := pick(w, zk.PermAll, w.Int32N(zk.PermAll+1), w.Int32N(zk.PermAll+1))
	return pick(w, zk.WorldACL(permissions), zk.AuthACL(permissions), zk.DigestACL(permissions, "u", "p"), zk.DigestACL(permissions, "v", "p"),
		[]zk.ACL{{Perms: permissions, Scheme: "ip", ID: pick(w, "127.0.0.1", "127.0.0.0/8", "127.0.0.2", "10.0.0.0/8", "0.0.0.0/0")}})[0]
}

func (w *walk) creation() *zk.CreateRequest {
	return &zk.CreateRequest{Path: w.path(), Data: w.data(), Acl: w.acl(), Flags: pick[int32](w, 0, 0, 0, 0, 1, 1, 2, 3)}
}

func (w *walk) name(id int64) int {
	if _, seen := w.names[id]; !seen {
		w.names[id] = len(w.names)
	}
	return w.names[id]
}

func (w *walk) describe(stat *zk.Stat) string {
	if stat == nil {
		return "no stat"
	}
	s := *stat
	s.Ctime, s.Mtime = 0, 0
	for _, id := range []*int64{&s.Czxid, &s.Mzxid, &s.Pzxid, &s.EphemeralOwner} {
		*id = int64(w.name(*id))
	}
	return fmt.Sprintf("%+v, modified after children: %t", s, stat.Mzxid > stat.Pzxid)
}

func (w *walk) step() string {
	who := w.IntN(2)
	if w.IntN(60) == 0 {
		w.endSession(who)
		// Apache deletes a session's nodes in no fixed order, so events are sorted.
		return fmt.Sprint("close ", slices.Sorted(slices.Values(w.clients[1-who].takeEvents())))
	}
	if w.guarded && w.IntN(20) == 0 {
		return fmt.Sprintln("auth", w.clients[who].AddAuth("digest", []byte(pick(w, "u:p", "v:p", "u:wrong"))))
	}
	return fmt.Sprint(w.operate(w.clients[who]), w.clients[0].takeEvents(), w.clients[1].takeEvents())
}

func (w *walk) endSession(who int) {
	marker := w.clients[who].create(w.root+"/marker", zk.FlagEphemeral)
	gone := w.clients[1-who].watch(marker)
	w.clients[who].Close()
	receive(w.t, gone)
	w.clients[who] = connect(w.t, w.addr)
}

func (w *walk) operate(c *client) string {
	path := w.path()
	switch w.IntN(13) {
	case 0, 1, 2:
		r := w.creation()
		created, err := c.Create(r.Path, r.Data, r.Flags, r.Acl)
		if err == nil && r.Flags&zk.FlagSequence != 0 {
			w.sequential = created
		}
		return fmt.Sprintln("create", r, created, err)
	case 3, 4:
		return fmt.Sprintln("delete", path, c.Delete(path, w.version()))
	case 5:
		stat, err := c.Set(path, w.data(), w.version())
		return fmt.Sprintln("set", path, w.describe(stat), err)
	case 6:
		data, stat, _, err := c.GetW(path)
		return fmt.Sprintln("get", path, string(data), data == nil, w.describe(stat), err)
	case 7:
		found, stat, _, err := c.ExistsW(path)
		return fmt.Sprintln("exists", path, found, w.describe(stat), err)
	case 8:
		path = pick(w, path, w.root)
		names, stat, _, err := c.ChildrenW(path)
		slices.Sort(names)
		return fmt.Sprintln("children", path, names, w.describe(stat), err)
	case 9:
		stat, err := c.SetACL(path, w.acl(), w.version())
		return fmt.Sprintln("setACL", path, w.describe(stat), err)
	case 10:
		acl, stat, err := c.GetACL(path)
		// Apache puts a client's identities in no fixed order.
		slices.SortFunc(acl, func(a, b zk.ACL) int { return strings.Compare(fmt.Sprint(a), fmt.Sprint(b)) })
		synced, syncErr := c.Sync(path)
		return fmt.Sprintln("getACL", path, acl, w.describe(stat), err, synced, syncErr)
	default:
		return w.multi(c)
	}
}

func (w *walk) multi(c *client) string {
	text, ops := "multi\n", make([]any, 1+w.IntN(3))
	for i := range ops {
		ops[i] = pick[any](w, w.creation(),
			&zk.DeleteRequest{Path: w.path(), Version: w.version()},
			&zk.SetDataRequest{Path: w.path(), Data: w.data(), Version: w.version()},
			&zk.CheckVersionRequest{Path: w.path(), Version: w.version()})
		text += fmt.Sprintf("%T %[1]v\n", ops[i])
	}
	results, err := c.Multi(ops...)
	for _, r := range results {
		text += fmt.Sprintln(r.String, w.describe(r.Stat), r.Error)
	}
	return text + fmt.Sprintln(err)
}

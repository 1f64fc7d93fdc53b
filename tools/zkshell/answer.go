package zkshell

import (
	"fmt"
	"strings"
	"time"

	"github.com/go-zookeeper/zk"

	"gregor/tools/cli"
)

// answer is what a command has to print. Each sets few of the fields.
type answer struct {
	Data     *cli.Content `json:"data,omitzero"`
	Children []string     `json:"children,omitzero"`
	Paths    []string     `json:"paths,omitzero"`
	Count    *int         `json:"count,omitzero"`
	ACL      []grant      `json:"acl,omitzero"`
	Created  string       `json:"created,omitzero"`
	Synced   bool         `json:"synced,omitzero"`
	Stat     *stat        `json:"stat,omitzero"`
}

// String returns the lines of ZooKeeper 3.8's shell.
func (a answer) String() string {
	var text strings.Builder
	switch {
	case a.Data != nil && *a.Data == nil:
		text.WriteString("null\n")
	case a.Data != nil:
		fmt.Fprintf(&text, "%s\n", *a.Data)
	case a.Children != nil:
		fmt.Fprintf(&text, "[%s]\n", strings.Join(a.Children, ", "))
	case a.Paths != nil:
		fmt.Fprintln(&text, strings.Join(a.Paths, "\n"))
	case a.Count != nil:
		fmt.Fprintln(&text, *a.Count)
	case a.Synced:
		text.WriteString("Sync is OK\n")
	}
	for _, g := range a.ACL {
		fmt.Fprintf(&text, "'%s,'%s\n: %s\n", g.Scheme, g.ID, g.Permissions)
	}
	if s := a.Stat; s != nil {
		date := func(ms int64) string { return time.UnixMilli(ms).Format("Mon Jan 02 15:04:05 MST 2006") }
		fmt.Fprintf(&text, "cZxid = %#x\nctime = %s\nmZxid = %#x\nmtime = %s\npZxid = %#x\ncversion = %d\ndataVersion = %d\naclVersion = %d\nephemeralOwner = %#x\ndataLength = %d\nnumChildren = %d\n",
			s.Czxid, date(s.Ctime), s.Mzxid, date(s.Mtime), s.Pzxid, s.Cversion, s.Version, s.Aversion, uint64(s.EphemeralOwner), s.DataLength, s.NumChildren)
	}
	return text.String()
}

type stat struct {
	Czxid          int64 `json:"cZxid"`
	Mzxid          int64 `json:"mZxid"`
	Ctime          int64 `json:"ctime"`
	Mtime          int64 `json:"mtime"`
	Version        int32 `json:"dataVersion"`
	Cversion       int32 `json:"cversion"`
	Aversion       int32 `json:"aclVersion"`
	EphemeralOwner int64 `json:"ephemeralOwner,string"` // too large for many readers of JSON numbers
	DataLength     int32 `json:"dataLength"`
	NumChildren    int32 `json:"numChildren"`
	Pzxid          int64 `json:"pZxid"`
}

func statOf(s *zk.Stat) *stat { return (*stat)(s) }

// grant is one entry of an ACL.
type grant struct {
	Scheme      string `json:"scheme"`
	ID          string `json:"id"`
	Permissions string `json:"permissions"`
}

// permissionLetters are in the order in which they are printed.
const permissionLetters = "cdrwa"

var permissionBits = map[rune]int32{'c': zk.PermCreate, 'd': zk.PermDelete, 'r': zk.PermRead, 'w': zk.PermWrite, 'a': zk.PermAdmin}

func grantsOf(acl []zk.ACL) (grants []grant) {
	for _, entry := range acl {
		g := grant{Scheme: entry.Scheme, ID: entry.ID}
		for _, letter := range permissionLetters {
			if entry.Perms&permissionBits[letter] != 0 {
				g.Permissions += string(letter)
			}
		}
		grants = append(grants, g)
	}
	return grants
}

// parseACL reads scheme:id:permissions,... An id may have colons of its own.
func parseACL(text string) (acl []zk.ACL, err error) {
	for entry := range strings.SplitSeq(text, ",") {
		first, last := strings.Index(entry, ":"), strings.LastIndex(entry, ":")
		if first == last || strings.Trim(entry[last+1:], permissionLetters) != "" {
			return nil, fmt.Errorf("%q is not an ACL such as world:anyone:%s, and data with spaces needs quotes", entry, permissionLetters)
		}
		parsed := zk.ACL{Scheme: entry[:first], ID: entry[first+1 : last]}
		for _, letter := range entry[last+1:] {
			parsed.Perms |= permissionBits[letter]
		}
		acl = append(acl, parsed)
	}
	return acl, nil
}

//go:build compat

package differential

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/tests/internal/probe"
)

func TestOnlyWhatMustDifferIsIgnored(t *testing.T) {
	type member = kmsg.JoinGroupResponseMember
	digest := func(code int16, leader string, members ...member) node {
		d := digester{t: t, prefix: "round", aliases: map[string]string{}}
		return d.digest(&kmsg.JoinGroupResponse{ErrorCode: code, LeaderID: leader, MemberID: members[0].MemberID, Members: members})
	}
	a, x, y := member{MemberID: "a"}, member{MemberID: "x"}, member{MemberID: "y"}
	ours := digest(0, "a", a)
	for want, theirs := range map[string]node{
		"ErrorCode: NONE | UNKNOWN_MEMBER_ID":              digest(25, "x", x),
		"Members[member 2]: absent | present":              digest(0, "x", x, y),
		"Members[member 1]#2: absent | present":            digest(0, "x", x, x),
		`Members[member 1].ProtocolMetadata: "" | "topic"`: digest(0, "x", member{MemberID: "x", ProtocolMetadata: []byte("topic")}),
	} {
		probe.Equal(t, "differences", diff("", ours, theirs), []string{want})
	}
	probe.Equal(t, "differences of ids alone", diff("", ours, digest(0, "x", x)), nil)
	if diff("", ours, digest(0, "y", x)) == nil {
		t.Error("another member as the leader makes no difference")
	}
}

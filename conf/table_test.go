package conf

import (
	"strings"
	"testing"
)

func TestTablesAreSound(t *testing.T) {
	for _, table := range []*table{brokerTable, topicTable, zooKeeperServerTable} {
		for _, s := range table.settings {
			if table.find(s.name) != s {
				t.Errorf("%s is listed twice", s.name)
			}
			if (s.doc == "") == (s.inert == "") {
				t.Errorf("%s needs either a description or a reason for having no effect", s.name)
			}
			if s.def == "" {
				continue
			}
			if a, err := s.check(assignment{text: s.def}); err != nil || a.value != s.def {
				t.Errorf("the default of %s reads as %q: %v", s.name, a.value, err)
			}
		}
	}
}

func TestEverySlipInAnHonouredKeyIsCaught(t *testing.T) {
	for _, s := range brokerSettings {
		name := s.name
		for i := range len(name) - 1 {
			for _, typed := range []string{
				name[:i] + name[i+1:],
				name[:i] + "q" + name[i:],
				name[:i] + "é" + name[i+1:],
				name[:i] + name[i+1:i+2] + name[i:i+1] + name[i+2:],
			} {
				if brokerTable.find(typed) == nil && brokerTable.nearest(typed) == "" {
					t.Errorf("%q is not seen as a slip for %s", typed, name)
				}
			}
		}
		if far := "qq" + strings.ToUpper(name); brokerTable.nearest(far) != "" {
			t.Errorf("%q is two slips away, but is taken for %s", far, brokerTable.nearest(far))
		}
	}
}

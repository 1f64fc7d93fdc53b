package group

// What a group's parts take of memory beside their text, rounded up to cover the slack of maps and slices.
const (
	groupWeight    = 1024
	memberWeight   = 640
	protocolWeight = 96
	offsetWeight   = 96
	pendingWeight  = 256
)

// minInvitations is how many ids a group of any size may have handed out, since clients that retry leave some unused.
const minInvitations = 1000

func (who Identity) weight() int {
	if who.InstanceID != nil {
		return memberWeight + len(who.MemberID) + len(*who.InstanceID)
	}
	return memberWeight + len(who.MemberID)
}

func (p *Profile) weight() int { return len(p.ClientID) + len(p.ClientHost) + p.metadataBytes() }

func (p *Profile) metadataBytes() (size int) {
	for _, offered := range p.Protocols {
		size += protocolWeight + len(offered.Name) + len(offered.Metadata)
	}
	return size
}

func (mb *member) weight() int {
	return mb.Identity.weight() + mb.Profile.weight() + len(mb.assignment)
}

// growthBy returns about how much a join adds, given nil for a stranger's.
func (m *machine) growthBy(j *Join, mb *member) int {
	growth := j.Profile.weight() + len(j.ProtocolType) - len(m.protocolType)
	if mb != nil {
		return growth - mb.Profile.weight()
	}
	return growth + j.Identity.weight()
}

// weight counts metadata for each offset, although many may share it.
func (o offset) weight() int { return offsetWeight + len(o.metadata) }

func (p pendingOffset) weight() int { return p.offset.weight() + pendingWeight }

func (g *group) weight() int {
	return groupWeight + len(g.id) + len(g.protocolType) + g.memberBytes + g.invitedBytes + g.offsetBytes
}

// growthByCommit returns how much committing these offsets adds.
func (g *group) growthByCommit(offsets []offset, transactional bool) (growth int) {
	for _, o := range offsets {
		if growth += o.weight(); transactional {
			growth += pendingWeight
		} else if old, found := g.offsets.get(o.topicPartition()); found {
			// Named twice, a partition must not count as freed twice.
			growth -= min(old.weight(), o.weight())
		}
	}
	return growth
}

// charge brings the budget up to date with a group.
func (s *shard) charge(g *group) {
	if g.state == Dead || s.stopped {
		s.owner.budget.Charge(&g.charged, 0)
	} else {
		s.owner.budget.Charge(&g.charged, g.weight())
	}
}

func (s *shard) affords(m *machine, growth int) bool {
	g := s.groups[m.id]
	return growth <= 0 || s.owner.budget.Allows(g.id, g.charged, g.weight()+growth)
}

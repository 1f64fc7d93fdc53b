package history

import "maps"

// checkTransactions settles the outcome of those in doubt, and demands all or nothing of each.
func (c *checker) checkTransactions() {
	maps.Copy(c.outcomes, c.Transactions)
	visible := map[string]bool{}
	for _, entries := range c.visible {
		for _, e := range entries {
			visible[e.ID] = true
		}
	}
	for _, w := range c.Writes {
		// Compaction may have taken a committed record, so there absence says nothing.
		if w.Transaction == "" || !visible[w.ID] && !c.has(w.Partition, Kept) {
			continue
		}
		shown, word := Failed, "lacks"
		if visible[w.ID] {
			shown, word = Acknowledged, "shows"
		}
		switch outcome := c.outcomes[w.Transaction]; {
		case outcome == Unknown:
			c.outcomes[w.Transaction] = shown
		case outcome != shown:
			c.report(Torn, "transaction %s %s, and %v %s its record %s", w.Transaction, c.fate(w.Transaction), w.Partition, word, w.ID)
		}
	}
	for _, r := range c.Reads {
		if w := c.writes[r.ID]; w != nil && w.Transaction != "" && r.Reader.ReadCommitted && c.outcomes[w.Transaction] == Failed {
			c.report(DirtyRead, "%s read %s at offset %d of %v, whose transaction %s %s", r.Reader.Name, r.ID, r.Offset, r.Partition, w.Transaction, c.fate(w.Transaction))
		}
	}
}

func (c *checker) fate(transaction string) string {
	fate := map[Outcome]string{Acknowledged: "committed", Failed: "aborted"}[c.outcomes[transaction]]
	if c.Transactions[transaction] == Unknown {
		return "has records that are " + fate
	}
	return "was " + fate
}

// checkCopies demands one committed copy of each record below the copiers' offset, and none of the others.
func (c *checker) checkCopies() {
	copies := map[string]int{}
	for _, entries := range c.visible {
		for _, e := range entries {
			if w := c.writes[e.ID]; w != nil && w.CopyOf != "" {
				copies[w.CopyOf]++
			}
		}
	}
	for p, copied := range c.Copied {
		for _, e := range c.visible[p] {
			due := 0
			if e.Offset < copied {
				due = 1
			}
			if copies[e.ID] != due {
				c.report(Torn, "the copiers committed offset %d of %v, and %d copies of %v", copied, p, copies[e.ID], e)
			}
		}
	}
}

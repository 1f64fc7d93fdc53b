package acl

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"gregor/protocol"
	"gregor/zkclient"
)

// Listing is some of the ACLs of one resource.
type Listing struct {
	Resource
	Entries []Entry
	// Err says that the resource's znode cannot be read. Then there are no entries.
	Err error
}

// Describe returns, in order, the ACLs that match a filter as of the last load or change.
func (s *Store) Describe(filter Filter) ([]Listing, error) {
	if err := filter.check(); err != nil {
		return nil, invalid(err)
	}
	x := s.current.Load()
	if x == nil {
		return nil, errors.New("the ACLs have not been loaded")
	}
	var listings []Listing
	for _, r := range x.selected(filter) {
		entries := slices.DeleteFunc(slices.Clone(r.entries), func(e Entry) bool { return !filter.matches(e) })
		if len(entries) > 0 || r.fault != nil {
			listings = append(listings, Listing{r.Resource, entries, r.fault})
		}
	}
	slices.SortFunc(listings, func(a, b Listing) int { return a.Compare(b.Resource) })
	return listings, nil
}

// Create adds ACLs, and returns the outcome of each. Those of one resource are added together, and apply here on return.
func (s *Store) Create(ctx context.Context, session *zkclient.Session, bindings []Binding) []error {
	outcomes := make([]error, len(bindings))
	added := map[Resource][]Entry{}
	for i, b := range bindings {
		if outcomes[i] = invalid(b.Check()); outcomes[i] == nil {
			added[b.Resource] = append(added[b.Resource], b.Entry)
		}
	}
	failed := s.edit(ctx, session, slices.Collect(maps.Keys(added)), func(r Resource, entries []Entry) []Entry { return append(entries, added[r]...) })
	for i, b := range bindings {
		outcomes[i] = cmp.Or(outcomes[i], failed[b.Resource])
	}
	return outcomes
}

// Deletion is the outcome of one filter.
type Deletion struct {
	// Matches are in order. An ACL that several filters match is listed by the first.
	Matches []Match
	// Err says that the filter is invalid, or that there may be more matches.
	Err error
}

// Match is an ACL that has been deleted, unless Err says otherwise.
type Match struct {
	Binding
	Err error
}

// Delete removes the ACLs that match any of the filters. On return they no longer apply here.
func (s *Store) Delete(ctx context.Context, session *zkclient.Session, filters []Filter) []Deletion {
	// An ACL that another broker has only just created must not be overlooked.
	behind := s.CatchUp(ctx, session)
	deletions := make([]Deletion, len(filters))
	selectors := map[Resource][]int{}
	for i, filter := range filters {
		var listings []Listing
		if deletions[i].Err = cmp.Or(behind, ctx.Err()); deletions[i].Err == nil {
			listings, deletions[i].Err = s.Describe(filter)
		}
		for _, listing := range listings {
			selectors[listing.Resource] = append(selectors[listing.Resource], i)
		}
	}

	// Matches add up over attempts, since one whose reply was lost has left nothing for the next to find.
	matchedBy, read := map[Binding]int{}, map[Resource]bool{}
	failed := s.edit(ctx, session, slices.Collect(maps.Keys(selectors)), func(r Resource, entries []Entry) []Entry {
		read[r] = true
		return slices.DeleteFunc(entries, func(e Entry) bool {
			first := slices.IndexFunc(selectors[r], func(i int) bool { return filters[i].matches(e) })
			if first >= 0 {
				matchedBy[Binding{r, e}] = selectors[r][first]
			}
			return first >= 0
		})
	})
	for _, b := range slices.SortedFunc(maps.Keys(matchedBy), compareBindings) {
		d := &deletions[matchedBy[b]]
		d.Matches = append(d.Matches, Match{b, failed[b.Resource]})
	}
	for r, err := range failed {
		if !read[r] {
			for _, i := range selectors[r] {
				deletions[i].Err = err
			}
		}
	}
	return deletions
}

func compareBindings(a, b Binding) int {
	return cmp.Or(a.Resource.Compare(b.Resource), a.Entry.Compare(b.Entry))
}

// edit returns the resources whose change is not known to be both stored and applied.
func (s *Store) edit(ctx context.Context, session *zkclient.Session, resources []Resource, edit zkclient.ACLEdit) map[Resource]error {
	if len(resources) == 0 {
		return nil
	}
	slices.SortFunc(resources, Resource.Compare)
	failed := session.EditACLs(ctx, resources, edit)
	behind := s.CatchUp(ctx, session)
	for _, r := range resources {
		if err := cmp.Or(failed[r], behind); errors.Is(err, zkclient.ErrTooLarge) {
			failed[r] = invalid(err)
		} else if err != nil {
			failed[r] = err
		}
	}
	return failed
}

func invalid(err error) error {
	if err == nil {
		return nil
	}
	return protocol.Errorf(protocol.InvalidRequest, "%v", err)
}

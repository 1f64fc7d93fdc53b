package acls

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"strings"

	"gregor/broker/security/acl"
	"gregor/tools/cli"
)

func (o *options) add(changes []change, named []acl.Resource) error {
	var bindings []acl.Binding
	var text strings.Builder
	for _, c := range changes {
		for _, entry := range c.entries {
			binding := acl.Binding{Resource: c.Resource, Entry: entry}
			if err := binding.Check(); err != nil {
				return err
			}
			bindings = append(bindings, binding)
		}
		text.WriteString(o.wording.block("Adding", c.Resource, c.entries))
	}
	o.warnOfUnmatchableHosts()
	return o.withCluster(func(ctx context.Context, c cluster) error {
		if err := c.create(ctx, bindings); err != nil {
			return err
		}
		if err := cli.Print(o.cmd, text.String()); err != nil {
			return err
		}
		return o.showOutcome(ctx, c, named)
	})
}

// remove asks every question first, so that no connection waits for a person.
func (o *options) remove(changes []change, named []acl.Resource) error {
	var filters []acl.Filter
	answers := bufio.NewScanner(o.cmd.InOrStdin())
	for _, c := range changes {
		if confirmed, err := o.confirm(answers, o.wording.question(c)); err != nil {
			return err
		} else if confirmed {
			filters = append(filters, c.filters()...)
		}
	}
	return o.withCluster(func(ctx context.Context, c cluster) error {
		if err := c.delete(ctx, filters); err != nil {
			return err
		}
		return o.showOutcome(ctx, c, named)
	})
}

func (c change) filters() []acl.Filter {
	all := filterFor(c.Resource)
	if len(c.entries) == 0 {
		return []acl.Filter{all}
	}
	filters := make([]acl.Filter, len(c.entries))
	for i, e := range c.entries {
		filters[i] = all
		filters[i].Principal, filters[i].Host, filters[i].Operation, filters[i].Permission = &e.Principal, &e.Host, e.Operation, e.Permission
	}
	return filters
}

func (o *options) confirm(answers *bufio.Scanner, question string) (bool, error) {
	if o.given("force") {
		return true, nil
	}
	if err := cli.Print(o.cmd, question); err != nil {
		// Not wrapped: a closed output would count as success, and nothing has been removed.
		return false, fmt.Errorf("nothing was removed: %s", err.Error())
	}
	answered := make(chan bool, 1)
	go func() { answered <- answers.Scan() }()
	select {
	case ok := <-answered:
		if ok {
			return strings.EqualFold(strings.TrimSpace(answers.Text()), "y"), nil
		}
	case <-o.cmd.Context().Done():
	}
	return false, errors.New("nothing was removed, as there was no answer; add --force to remove without asking")
}

// showOutcome lists what the resources have now, which Kafka 3.9 no longer does.
func (o *options) showOutcome(ctx context.Context, c cluster, named []acl.Resource) error {
	if !o.target.IsZooKeeper() {
		return nil
	}
	return o.show(ctx, c, named)
}

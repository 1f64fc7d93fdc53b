package configs

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"gregor/tools/listing"
	"gregor/tools/manage"
)

// entity is one item of the listing.
type entity struct {
	Type string `json:"entityType"`
	// Name is nil for the default of all brokers.
	Name    *string            `json:"entityName"`
	Configs map[string]*string `json:"configs"`

	resource manage.Resource
	settings []manage.Setting
}

func (o *options) describe(ctx context.Context, cluster manage.Cluster, resources []manage.Resource) error {
	described, err := cluster.Describe(ctx, resources...)
	if err != nil {
		return err
	}
	entities := make([]entity, len(resources))
	for i, r := range resources {
		e := entity{Type: brokers, Configs: map[string]*string{}, resource: r}
		if r.IsTopic() {
			e.Type = topics
		}
		if r.Name != "" {
			e.Name = &r.Name
		}
		e.settings = slices.DeleteFunc(described[r], func(s manage.Setting) bool { return !s.Own && !o.all })
		for _, setting := range e.settings {
			e.Configs[setting.Name] = setting.Value
		}
		entities[i] = e
	}
	return listing.Print(o.cmd, entities, func(entities []entity) string {
		var text strings.Builder
		for _, e := range entities {
			if o.target.IsZooKeeper() {
				writeLine(&text, e)
			} else {
				writeBlock(&text, e, o.all)
			}
		}
		return text.String()
	})
}

func writeLine(text *strings.Builder, e entity) {
	var pairs []string
	for _, setting := range e.settings {
		pairs = append(pairs, pair(setting.Name, setting.Value))
	}
	fmt.Fprintf(text, "Configs for %s are %s\n", oldName(e.resource), strings.Join(pairs, ","))
}

func writeBlock(text *strings.Builder, e entity, all bool) {
	which := "Dynamic"
	if e.Name == nil {
		which = "Default"
	} else if all {
		which = "All"
	}
	fmt.Fprintf(text, "%s configs for %s are:\n", which, newName(e.resource))
	for _, setting := range e.settings {
		var synonyms []string
		for _, synonym := range setting.Synonyms {
			synonyms = append(synonyms, synonym.Source.String()+":"+pair(synonym.Name, synonym.Value))
		}
		fmt.Fprintf(text, "  %s sensitive=%t synonyms={%s}\n", pair(setting.Name, setting.Value), setting.Sensitive, strings.Join(synonyms, ", "))
	}
}

func pair(key string, value *string) string {
	if value == nil {
		return listing.Printable(key) + "=null"
	}
	return listing.Printable(key) + "=" + listing.Printable(*value)
}

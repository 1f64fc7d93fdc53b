package cli

import (
	"fmt"
	"regexp"
	"strings"
)

// TopicPattern compiles a flag's value as Kafka's tools do: it is a regular
// expression for the whole name, in which a comma means "or", and spaces and
// enclosing quotes are dropped.
func TopicPattern(flag, text string) (*regexp.Regexp, error) {
	expression := strings.Trim(strings.NewReplacer(",", "|", " ", "").Replace(strings.TrimSpace(text)), `"'`)
	// It is checked alone first, or "a)(b" would pass.
	_, err := regexp.Compile(expression)
	if err == nil {
		var pattern *regexp.Regexp
		if pattern, err = regexp.Compile("^(?:" + expression + ")$"); err == nil {
			return pattern, nil
		}
	}
	return nil, fmt.Errorf("--%s %q: %w; give a topic's name or a pattern such as 'logs-.*'", flag, text, err)
}

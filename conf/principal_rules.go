package conf

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// PrincipalRules is ssl.principal.mapping.rules.
type PrincipalRules []principalRule

// principalRule is DEFAULT if it has no pattern.
type principalRule struct {
	pattern, whole *regexp.Regexp
	// atEnd matches if the pattern does so with nothing, at the end of a subject.
	atEnd    *regexp.Regexp
	template string // for regexp.Expand
	toCase   string // "L", "U" or neither
}

var (
	ruleSyntax = regexp.MustCompile(`^(?:DEFAULT|RULE:((?:\\.|[^\\/])*)/((?:\\.|[^\\/])*)/([LU]?))\s*(?:,\s*|$)`)
	// replacementSyntax finds what is not plain text in a replacement of Java's.
	replacementSyntax = regexp.MustCompile(`\\.|\$\d+|\$\{\w+\}|\$`)
)

// ParsePrincipalRules reads DEFAULT and RULE:pattern/replacement/, the latter perhaps followed by L or U, with commas between.
func ParsePrincipalRules(text string) (PrincipalRules, error) {
	var rules PrincipalRules
	for text = strings.TrimSpace(text); text != "" || rules == nil; {
		match := ruleSyntax.FindStringSubmatch(text)
		if match == nil {
			return nil, fmt.Errorf("%.100q is not DEFAULT or RULE:pattern/replacement/, with an optional L or U and then a comma", text)
		}
		var rule principalRule
		if strings.HasPrefix(text, "RULE:") {
			var err error
			if rule, err = newPrincipalRule(match[1], match[2], match[3]); err != nil {
				return nil, fmt.Errorf("rule %d: %w", len(rules)+1, err)
			}
		}
		rules, text = append(rules, rule), text[len(match[0]):]
	}
	return rules, nil
}

func newPrincipalRule(pattern, replacement, toCase string) (rule principalRule, err error) {
	compile := func(expression string) (compiled *regexp.Regexp) {
		if err == nil {
			compiled, err = regexp.Compile(expression)
		}
		return compiled
	}
	rule = principalRule{pattern: compile(pattern), whole: compile(`\A(?:` + pattern + `)\z`), atEnd: compile(`(?s:.)\z(?:` + pattern + `)`), toCase: toCase}
	if err != nil {
		return rule, fmt.Errorf("%w; lookarounds, backreferences and possessive quantifiers are not supported", err)
	}
	rule.template = replacementSyntax.ReplaceAllStringFunc(replacement, func(token string) string {
		translated, tokenErr := translateReplacement(token, rule.pattern)
		err = errors.Join(err, tokenErr)
		return translated
	})
	return rule, err
}

func translateReplacement(token string, pattern *regexp.Regexp) (string, error) {
	literal := strings.NewReplacer("$", "$$").Replace
	switch {
	case token[0] == '\\':
		return literal(token[1:]), nil
	case token == "$":
		return "", errors.New(`a $ in the replacement must name a group; write \$ for the sign itself`)
	case token[1] == '{':
		if pattern.SubexpIndex(token[2:len(token)-1]) < 0 {
			return "", fmt.Errorf("the pattern has no group %s", token)
		}
		return token, nil
	}
	// A reference takes as many digits as name a group, and is plain text if none do.
	for end := len(token); end > 1; end-- {
		if group, err := strconv.Atoi(token[1:end]); err == nil && group <= pattern.NumSubexp() {
			return fmt.Sprintf("${%d}%s", group, token[end:]), nil
		}
	}
	return literal(token), nil
}

// Name returns what the first rule that matches all of a subject makes of it.
func (rules PrincipalRules) Name(subject string) (string, error) {
	for _, rule := range rules {
		if rule.pattern == nil {
			return subject, nil
		}
		if rule.whole.MatchString(subject) {
			return rule.apply(subject), nil
		}
	}
	return "", fmt.Errorf("no rule of %s matches the subject %q; add one, or end them with DEFAULT", mappingRulesKey, subject)
}

func (r principalRule) apply(subject string) string {
	name := r.pattern.ReplaceAllString(subject, r.template)
	// Java, unlike Go, replaces an empty match that follows another, and ACLs hold the names that Java made.
	matches := r.pattern.FindAllStringIndex(subject, -1)
	if last := matches[len(matches)-1]; last[0] < last[1] && last[1] == len(subject) {
		if empty := r.atEnd.FindStringSubmatchIndex(subject); empty != nil {
			empty[0] = len(subject)
			name = string(r.atEnd.ExpandString([]byte(name), r.template, subject, empty))
		}
	}
	switch r.toCase {
	case "L":
		return strings.ToLower(name)
	case "U":
		return strings.ToUpper(name)
	}
	return name
}

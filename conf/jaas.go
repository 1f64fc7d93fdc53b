package conf

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// loginModule is one entry of a JAAS configuration: `class flag name=value ...;`.
type loginModule struct {
	class   string
	options map[string]string
	origin  string
}

// jaasSections holds a JAAS file's modules by the name of their section.
type jaasSections map[string][]loginModule

// jaasParser reads Java's JAAS grammar. Any token could be part of a password,
// so its errors say where and what was expected, and never what was found.
type jaasParser struct {
	jaasScanner
	// where names a line of the text.
	where func(line int) string
	// properties are what ${name} in a value stands for. They are nil outside a file, where Java leaves it as it is.
	properties javaProperties
}

// parseJAASFile reads `Name { module... };` any number of times.
func parseJAASFile(path, text string, properties javaProperties) (jaasSections, error) {
	p := &jaasParser{properties: properties, where: func(line int) string { return fmt.Sprintf("%s:%d", path, line) }}
	sections := jaasSections{}
	for p.start(text); p.token.kind != jaasEnd; {
		name, ok := p.take(jaasText)
		if !ok {
			return nil, p.expected("the name of a section, such as KafkaServer")
		}
		if _, twice := sections[name.text]; twice {
			return nil, fmt.Errorf("%s: an earlier section has this name; put their modules in one", p.where(name.line))
		}
		if _, ok := p.take('{'); !ok {
			return nil, p.expected("{ after the name of a section")
		}
		modules, err := p.modules()
		if err != nil {
			return nil, err
		}
		if _, ok := p.take('}'); !ok {
			return nil, p.expected("a login module, or } to end the section")
		}
		if _, ok := p.take(';'); !ok {
			return nil, p.expected("; after the section's }")
		}
		sections[name.text] = modules
	}
	return sections, nil
}

// parseJAASConfig reads the one module of a sasl.jaas.config, which origin names.
func parseJAASConfig(origin, text string) ([]loginModule, error) {
	p := &jaasParser{where: func(int) string { return origin }}
	p.start(text)
	modules, err := p.modules()
	switch {
	case err != nil:
		return nil, err
	case len(modules) == 0:
		return nil, p.expected("the class of a login module, such as " + plainLoginModule)
	case len(modules) > 1 || p.token.kind != jaasEnd:
		return nil, fmt.Errorf("%s: it takes one login module, and nothing after that module's ;", origin)
	}
	return modules, nil
}

func (p *jaasParser) modules() ([]loginModule, error) {
	var modules []loginModule
	for p.token.kind == jaasText {
		module, err := p.module()
		if err != nil {
			return nil, err
		}
		modules = append(modules, module)
	}
	return modules, nil
}

var controlFlags = []string{"required", "requisite", "sufficient", "optional"}

func (p *jaasParser) module() (loginModule, error) {
	class, _ := p.take(jaasText)
	module := loginModule{class: class.text, options: map[string]string{}, origin: p.where(class.line)}
	switch {
	case p.token.kind == '=':
		return module, fmt.Errorf("%s: an option stands where a login module's class should; only a module's last option ends in ;", module.origin)
	case p.token.kind != jaasText || !slices.Contains(controlFlags, strings.ToLower(p.token.text)):
		return module, p.expected("required, requisite, sufficient or optional after the class of a login module")
	}
	p.advance()
	for {
		if _, ok := p.take(';'); ok {
			return module, nil
		}
		name, ok := p.take(jaasText)
		if !ok {
			return module, p.expected(`name="value", or ; to end the module`)
		}
		if _, ok := p.take('='); !ok {
			return module, p.expected("= after the name of an option (a value with spaces needs quotes, and a module ends in ;)")
		}
		value, ok := p.take(jaasText)
		if !ok {
			return module, p.expected("a value after =")
		}
		var err error
		if module.options[name.text], err = p.expand(value.text); err != nil {
			return module, fmt.Errorf("%s: %w", p.where(value.line), err)
		}
	}
}

// take consumes the next token if it is of this kind.
func (p *jaasParser) take(kind jaasKind) (jaasToken, bool) {
	token := p.token
	if token.kind == kind {
		p.advance()
	}
	return token, token.kind == kind
}

func (p *jaasParser) expected(what string) error {
	switch where := p.where(p.token.line); {
	case p.token.kind == jaasInvalid:
		return fmt.Errorf("%s: %s", where, p.token.text)
	case p.token.kind != jaasEnd:
		return fmt.Errorf("%s: expected %s", where, what)
	case p.properties == nil:
		return fmt.Errorf(`%s: it ends too soon: expected %s; in a properties file, a line that goes on must end in \ with no space after it`, where, what)
	default:
		return fmt.Errorf("%s: the file ends too soon: expected %s", where, what)
	}
}

// Java leaves ${{...}} alone.
var propertyReference = regexp.MustCompile(`(?s)\$\{\{.*?(\}\}|$)|\$\{[^}]*\}`)

func (p *jaasParser) expand(value string) (expanded string, err error) {
	if p.properties == nil {
		return value, nil
	}
	expanded = propertyReference.ReplaceAllStringFunc(value, func(reference string) string {
		switch {
		case strings.HasPrefix(reference, "${{"):
			return reference
		case reference == "${/}":
			return "/"
		}
		text, ok := p.properties[reference[2:len(reference)-1]]
		if !ok {
			err = errors.New("a value holds ${name}, and KAFKA_OPTS has no -Dname=value for it")
		}
		return text
	})
	return expanded, err
}

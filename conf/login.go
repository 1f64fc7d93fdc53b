package conf

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// The SASL mechanisms that Gregor has.
const (
	Plain       = "PLAIN"
	ScramSHA256 = "SCRAM-SHA-256"
	ScramSHA512 = "SCRAM-SHA-512"
)

const (
	plainLoginModule = "org.apache.kafka.common.security.plain.PlainLoginModule"
	scramLoginModule = "org.apache.kafka.common.security.scram.ScramLoginModule"

	jaasConfigKey    = "sasl.jaas.config"
	jaasFileProperty = "java.security.auth.login.config"
)

var saslMechanism = oneOf(Plain, ScramSHA256, ScramSHA512)

// Login is how a client, or a broker that dials another, proves who it is.
type Login struct {
	Mechanism, Username, Password string
}

// String leaves out the password.
func (l Login) String() string { return fmt.Sprintf("%q with %s", l.Username, l.Mechanism) }

// ClientLogin returns a tool's login, given its sasl.mechanism and sasl.jaas.config. If the
// latter is empty, it reads the KafkaClient section of the JAAS file that KAFKA_OPTS names.
func ClientLogin(mechanism, jaasConfig string, environ []string) (Login, error) {
	name, err := saslMechanism.parse(mechanism)
	switch {
	case mechanism == "":
		return Login{}, fmt.Errorf("sasl.mechanism is not set, and Gregor has no Kerberos, which is Kafka's default; set it to %s", saslMechanism.expects)
	case err != nil:
		return Login{}, fmt.Errorf("sasl.mechanism=%.40q: %w", mechanism, err)
	}
	modules, err := clientModules(jaasConfig, environ)
	if err != nil {
		return Login{}, err
	}
	if err := checkModules(modules); err != nil {
		return Login{}, err
	}
	return loginFrom(name, modules)
}

func clientModules(jaasConfig string, environ []string) ([]loginModule, error) {
	if jaasConfig != "" {
		return parseJAASConfig(jaasConfigKey, jaasConfig)
	}
	sections, err := javaPropertiesIn(environ).readJAASFile()
	if err == nil && len(sections["KafkaClient"]) == 0 {
		err = errors.New("SASL needs a user name and password: set " + jaasConfigKey +
			", or name a JAAS file with a KafkaClient section in KAFKA_OPTS=-D" + jaasFileProperty + "=FILE")
	}
	return sections["KafkaClient"], err
}

// loginFrom takes the first module that names a user, whatever its class, as Kafka does.
func loginFrom(mechanism string, modules []loginModule) (Login, error) {
	for _, module := range modules {
		login := Login{mechanism, module.options["username"], module.options["password"]}
		switch {
		case login.Username == "":
			continue
		case login.Password == "":
			return Login{}, fmt.Errorf(`%s: the login module has a username, but no password="..."`, module.origin)
		case strings.EqualFold(module.options["tokenauth"], "true"):
			return Login{}, fmt.Errorf("%s: Gregor has no delegation tokens (tokenauth)", module.origin)
		}
		return login, nil
	}
	return Login{}, fmt.Errorf(`%s: the login module needs username="..." and password="..." to log in to brokers`, modules[0].origin)
}

// moduleClass matches what is surely a class, and not a password in the wrong place.
var moduleClass = regexp.MustCompile(`^[\w.$]{0,200}LoginModule$`)

// checkModules refuses the modules that Gregor lacks, since they would decide who gets in.
func checkModules(modules []loginModule) error {
	for _, module := range modules {
		if module.class == plainLoginModule || module.class == scramLoginModule {
			continue
		}
		class := "this login module"
		if moduleClass.MatchString(module.class) {
			class = module.class
		}
		return fmt.Errorf("%s: Gregor does not have %s; it has %s and %s", module.origin, class, plainLoginModule, scramLoginModule)
	}
	return nil
}

// javaProperties holds the -Dname=value options that Kafka's scripts would give the JVM.
type javaProperties map[string]string

// optionStart lets a path hold spaces. Env files and compose's lists keep the quotes that a shell would remove.
var optionStart = regexp.MustCompile(`(^|\s)["']?[-@]`)

func javaPropertiesIn(environ []string) javaProperties {
	properties := javaProperties{}
	for _, variable := range environ {
		options, ok := strings.CutPrefix(variable, "KAFKA_OPTS=")
		if !ok {
			continue
		}
		for _, option := range optionStart.Split(options, -1) {
			if property, ok := strings.CutPrefix(strings.TrimSpace(option), "D"); ok {
				name, value, _ := strings.Cut(property, "=")
				properties[name] = strings.Trim(value, `"'`)
			}
		}
	}
	return properties
}

// readJAASFile returns no sections if no file is named.
func (p javaProperties) readJAASFile() (jaasSections, error) {
	path := p[jaasFileProperty]
	if path == "" {
		return nil, nil
	}
	// Java takes a second '=' for "this file alone", and a URL for a path.
	path = strings.TrimPrefix(strings.TrimPrefix(path, "="), "file:")
	text, err := readText(path)
	if err != nil {
		return nil, fmt.Errorf("the JAAS file in KAFKA_OPTS: %w", err)
	}
	return parseJAASFile(path, text, p)
}

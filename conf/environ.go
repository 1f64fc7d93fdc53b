package conf

import (
	"regexp"
	"slices"
	"strings"
)

var (
	// keyFromVariable follows Kafka's container images.
	keyFromVariable = strings.NewReplacer("___", "-", "__", "_", "_", ".")

	// notASetting matches KAFKA_* variables that belong to Kafka's scripts, to
	// container images, or to the links that Kubernetes and Docker inject.
	notASetting = regexp.MustCompile(`^KAFKA_(HOME|VERSION|DEBUG|USER|GROUP|HOST(NAME|S)?|PORTS|LOGS_DIR|SERVICE_.*|.*LOG4J.*|JMX_.*|` +
		`(.*_)?(OPTS|SERVICE_(HOST|PORT.*)|PORT_\d+(_.*)?))$`)

	// linkAddress is what Kubernetes puts in NAME_PORT for each service.
	linkAddress = regexp.MustCompile(`^(tcp|udp|sctp)://`)
)

// readEnviron lays the KAFKA_* variables over the file. It does not use viper's
// AutomaticEnv, which reads only this process's environment and cannot list it.
func (r *reader) readEnviron(environ []string) error {
	r.java = javaPropertiesIn(environ)
	layer := map[string]any{}
	for _, variable := range slices.Sorted(slices.Values(environ)) {
		name, text, _ := strings.Cut(variable, "=")
		text = strings.TrimSpace(text)
		suffix, ours := strings.CutPrefix(name, "KAFKA_")
		a := assignment{key: strings.ToLower(keyFromVariable.Replace(suffix)), text: text, origin: name}
		s := r.table.find(a.key)
		switch {
		// Templates leave unused variables empty, but this one is emptied to turn a check off.
		case !ours || text == "" && !strings.HasSuffix(a.key, identificationKey):
			continue
		case strings.HasSuffix(name, "_PORT") && linkAddress.MatchString(text):
			continue
		case s != nil:
			r.inform(a.at("sets %s from the environment", s.name))
		case notASetting.MatchString(name):
			if name != "KAFKA_OPTS" && strings.Contains(text, jaasFileProperty) {
				r.warn(a.at("this JAAS file is not read; name it in KAFKA_OPTS"))
			}
			continue
		}
		layer[a.key] = r.numbered(a)
	}
	return r.layers.MergeConfigMap(layer)
}

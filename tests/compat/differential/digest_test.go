//go:build compat

package differential

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"gregor/tests/internal/probe"
)

// node is a response, or a structure within one, without what must differ between two brokers.
type node struct {
	values map[string]string
	// children are under their list's name and their identity, so that order does not count.
	children map[string]node
}

// outcome is the value that says whether there was a response at all.
const outcome = "Outcome"

var (
	// ignored are prose, and what kmsg adds. A batch's records are compared once they are decoded.
	ignored = []string{"ErrorMessage", "Documentation", "Version", "UnknownTags", "CRC", "Length"}
	// chosenByBroker are compared by their order of first appearance, under the kind of thing that they name.
	chosenByBroker = map[string]string{
		"MemberID": "member", "LeaderID": "member", "ProducerID": "producer", "TopicID": "topic id", "SessionID": "session",
		"ClusterID": "cluster", "Port": "port", "Dir": "dir",
	}
	// identities tell the elements of a list apart. Elements without any are compared in order.
	identities = []string{
		"Topic", "Partition", "Group", "TransactionalID", "MemberID", "ProducerID", "ApiKey", "Name", "Key", "User", "Mechanism", "Type",
		"ResourceType", "ResourceName", "ResourcePatternType", "Principal", "Host", "Operation", "PermissionType",
	}
	started = time.Now()
)

type digester struct {
	t       *testing.T
	aliases map[string]string
	// onlyOwn leaves out the topics, groups and transactional ids that lack prefix.
	onlyOwn bool
	prefix  string
}

func (d *digester) digest(structure any) node {
	v := reflect.Indirect(reflect.ValueOf(structure))
	n := node{map[string]string{}, map[string]node{}}
	for field, value := range v.Fields() {
		switch name := field.Name; {
		case slices.Contains(ignored, name):
		case name == "RecordBatches":
			batches, rest := probe.Decode(d.t, value.Bytes())
			d.addList(n, "Batches", reflect.ValueOf(batches))
			n.values["CutShort"], n.values["NullRecords"] = strconv.FormatBool(len(rest) > 0), strconv.FormatBool(value.IsNil())
		case name == "Records":
			if records, decoded := value.Interface().([]probe.Record); decoded {
				n.values[name] = d.records(records)
			}
		case value.Kind() == reflect.Struct:
			n.children[name] = d.digest(value.Interface())
		case value.Kind() == reflect.Slice && value.Type().Elem().Kind() == reflect.Struct:
			d.addList(n, name, value)
		default:
			n.values[name] = d.text(name, value)
		}
	}
	return n
}

func (d *digester) addList(parent node, name string, list reflect.Value) {
	for _, element := range list.Seq2() {
		child := d.digest(element.Interface())
		if owner := cmp.Or(child.values["Topic"], child.values["Group"], child.values["TransactionalID"]); d.onlyOwn && owner != "" && !strings.HasPrefix(owner, d.prefix) {
			continue
		}
		// The round is left out, so that one difference reads the same at every version.
		key := name + "[" + strings.ReplaceAll(child.identity(), d.prefix, "") + "]"
		unique := key
		for i := 2; parent.children[unique].values != nil; i++ {
			unique = key + "#" + strconv.Itoa(i)
		}
		parent.children[unique] = child
	}
}

func (n node) identity() string {
	var parts []string
	for _, name := range identities {
		if value, ok := n.values[name]; ok {
			parts = append(parts, value)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(n.children)) {
		if strings.HasPrefix(key, "Entity[") {
			parts = append(parts, key)
		}
	}
	return strings.Join(parts, " ")
}

func (d *digester) text(name string, value reflect.Value) string {
	if value.Kind() == reflect.Pointer {
		if value.IsNil() {
			return "null"
		}
		value = value.Elem()
	}
	text := fmt.Sprint(value.Interface())
	switch v := value.Interface().(type) {
	case []byte:
		return fmt.Sprintf("%q", v)
	case []string:
		return fmt.Sprint(slices.Sorted(slices.Values(v)))
	case string:
		text = cmp.Or(v, `""`)
	case int16:
		if name == "ErrorCode" {
			return errorName(v)
		}
	case int64:
		if isNow(v) {
			return "now"
		}
	}
	kind, chosen := chosenByBroker[name]
	// Zero is a producer id like any other, but the scene's first producer has taken it.
	if !chosen || value.IsZero() || text == "-1" {
		return text
	}
	if d.aliases[kind+text] == "" {
		d.aliases[kind+text] = fmt.Sprint(kind, " ", d.count(kind)+1)
	}
	return d.aliases[kind+text]
}

func (d *digester) count(kind string) (n int) {
	for key := range d.aliases {
		if strings.HasPrefix(key, kind) {
			n++
		}
	}
	return n
}

func (d *digester) records(records []probe.Record) string {
	var text strings.Builder
	for _, r := range records {
		fmt.Fprintf(&text, "{%d at %s", r.Offset, d.text("Timestamp", reflect.ValueOf(r.Timestamp)))
		fields := [][]byte{r.Key, r.Value}
		for _, header := range r.Headers {
			fields = append(fields, []byte(header.Key), header.Value)
		}
		for _, field := range fields {
			if field == nil {
				text.WriteString(" null")
			} else {
				fmt.Fprintf(&text, " %q", field)
			}
		}
		text.WriteString("}")
	}
	return text.String()
}

func isNow(millis int64) bool {
	return started.UnixMilli() <= millis && millis <= time.Now().UnixMilli()
}

func errorName(code int16) string {
	if code == 0 {
		return "NONE"
	}
	if err := kerr.TypedErrorForCode(code); err.Code == code {
		return err.Message
	}
	return strconv.Itoa(int(code))
}

// diff returns each difference as "path: Gregor's | Kafka's". What follows from a different outcome or error code is left out.
func diff(path string, gregor, kafka node) (differences []string) {
	differ := func(name, ours, theirs string) {
		differences = append(differences, fmt.Sprintf("%s%s: %.200s | %.200s", path, name, ours, theirs))
	}
	for _, name := range []string{outcome, "ErrorCode"} {
		if gregor.values[name] != kafka.values[name] {
			differ(name, gregor.values[name], kafka.values[name])
			return differences
		}
	}
	for name, ours := range gregor.values {
		if ours != kafka.values[name] {
			differ(name, ours, kafka.values[name])
		}
	}
	for name, ours := range gregor.children {
		if theirs, ok := kafka.children[name]; ok {
			differences = append(differences, diff(path+name+".", ours, theirs)...)
		} else {
			differ(name, "present", "absent")
		}
	}
	for name := range kafka.children {
		if _, ok := gregor.children[name]; !ok {
			differ(name, "absent", "present")
		}
	}
	return differences
}

package conf

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

var quotaSettings = slices.Concat([]setting{
	{name: "quota.window.num", kind: integer(TypeInt, 1, 3600), def: "11",
		doc: "Number of windows over which a client's rate is measured. All but one of them may be used up in a burst."},
	{name: "quota.window.size.seconds", kind: integer(TypeInt, 1, 86400), def: "1",
		doc: "Length of each such window, and the longest throttle for request_percentage."},
	{name: "quota.producer.default", kind: longFrom(1), def: never,
		doc: "Bytes a second that each client id may produce, if ZooKeeper has no quota for it."},
	{name: "quota.consumer.default", kind: longFrom(1), def: never,
		doc: "Bytes a second that each client id may fetch, if ZooKeeper has no quota for it."}},
	inert("only clients' quotas are measured in windows",
		keys{intFrom(1), `alter.log.dirs.replication.quota.window.num=11 alter.log.dirs.replication.quota.window.size.seconds=1
			controller.quota.window.num=11 controller.quota.window.size.seconds=1
			replication.quota.window.num=11 replication.quota.window.size.seconds=1`}),
	refused(&refusal{isOn, "Gregor cannot load Java classes, and would not enforce this callback's quotas; set quotas with kafka-configs.sh"},
		keys{className, `client.quota.callback.class`}),
)

// Quotas says how clients' use of a broker is measured.
type Quotas struct {
	Windows    int
	WindowSize time.Duration
	// Default applies to each client id for which ZooKeeper has nothing.
	Default ClientQuota
}

func (r *reader) resolveQuotas(b *Broker) error {
	b.Quotas = Quotas{Windows: int(r.int32("quota.window.num")), WindowSize: time.Duration(r.int32("quota.window.size.seconds")) * time.Second}
	for kind, name := range map[QuotaKind]string{ProduceQuota: "quota.producer.default", FetchQuota: "quota.consumer.default"} {
		if rate := r.int64(name); rate < math.MaxInt64 {
			b.Quotas.Default[kind] = float64(rate)
		}
	}
	return nil
}

// QuotaKind is one of the things that a client has a quota of.
type QuotaKind int

// The first two are in bytes a second, and the third in percent of one processor.
const (
	ProduceQuota QuotaKind = iota
	FetchQuota
	RequestQuota
	QuotaKinds
)

// ClientQuota has a limit of each kind. Zero is none.
type ClientQuota [QuotaKinds]float64

var quotaKeys = [QuotaKinds]string{"producer_byte_rate", "consumer_byte_rate", "request_percentage"}

// controllerMutationRate is a quota that Apache Kafka may have stored. It can be seen and removed, but not set.
const controllerMutationRate = "controller_mutation_rate"

// NoAddressQuotas is why nothing can be set on Kafka's entity type ips.
const NoAddressQuotas = "Gregor does not enforce connection_creation_rate; limit an address with max.connections.per.ip"

// IsQuotaKey tells a quota from the credentials that share its znode.
func IsQuotaKey(key string) bool {
	return slices.Contains(quotaKeys[:], key) || key == controllerMutationRate
}

// CheckQuotaKey fails unless IsQuotaKey.
func CheckQuotaKey(key string) error {
	if IsQuotaKey(key) {
		return nil
	}
	return fmt.Errorf("%.100q is not a quota; those are %s", key, strings.Join(quotaKeys[:], ", "))
}

// ParseQuota reads one entry of the config of a user or client id. It fails for any that would not be enforced.
func ParseQuota(key, value string) (QuotaKind, float64, error) {
	if err := CheckQuotaKey(key); err != nil {
		return 0, 0, err
	}
	kind, text := QuotaKind(slices.Index(quotaKeys[:], key)), strings.TrimSpace(value)
	switch kind {
	case ProduceQuota, FetchQuota:
		if rate, err := strconv.ParseInt(text, 10, 64); err == nil && rate > 0 {
			return kind, float64(rate), nil
		}
		return 0, 0, fmt.Errorf("%s is %.40q; give a whole number of bytes a second, above 0", key, value)
	case RequestQuota:
		if share, err := strconv.ParseFloat(text, 64); err == nil && share > 0 && !math.IsInf(share, 0) {
			return kind, share, nil
		}
		return 0, 0, fmt.Errorf("%s is %.40q; give a percentage above 0", key, value)
	}
	return 0, 0, fmt.Errorf("%s is not enforced by Gregor; limit who may create and delete topics with ACLs", key)
}

// FormatQuota returns a quota's value as Kafka stores it. A fraction of a byte is kept, for ParseQuota to refuse.
func FormatQuota(key string, value float64) string {
	whole := math.Round(value)
	switch {
	case key == quotaKeys[RequestQuota] || !(math.Abs(value-whole) <= 1e-6):
		return JavaDouble(value)
	case whole >= math.MaxInt64:
		return never
	}
	return strconv.FormatFloat(whole, 'f', 0, 64)
}

// JavaDouble writes a number as Java does: 200.0, and from ten million 1.0E7.
func JavaDouble(value float64) string {
	format := byte('f')
	if size := math.Abs(value); size >= 1e7 || size < 1e-3 && size > 0 {
		format = 'E'
	}
	digits, exponent, scientific := strings.Cut(strconv.FormatFloat(value, format, -1, 64), "E")
	if !strings.ContainsAny(digits, ".NI") { // neither NaN nor Inf
		digits += ".0"
	}
	if scientific {
		digits += "E" + strconv.FormatInt(checkedInt(exponent), 10)
	}
	return digits
}

package conf_test

import (
	"math"
	"strings"
	"testing"
	"time"

	"gregor/conf"
)

func TestQuotaSettings(t *testing.T) {
	settings := map[string]string{"log.dirs": t.TempDir(), "zookeeper.connect": "embedded", "quota.consumer.default": "500", "quota.window.size.seconds": "2"}
	b, err := conf.New(settings)
	if want := (conf.Quotas{Windows: 11, WindowSize: 2 * time.Second, Default: conf.ClientQuota{conf.FetchQuota: 500}}); err != nil || b.Quotas != want {
		t.Fatalf("got %+v and %v, want %+v", b, err, want)
	}
	settings["client.quota.callback.class"] = "com.example.Quotas"
	if _, err := conf.New(settings); err == nil || !strings.Contains(err.Error(), "would not enforce") {
		t.Errorf("a callback class gave %v", err)
	}
}

func TestQuotasAreStoredAsKafkaStoresThem(t *testing.T) {
	for _, c := range []struct {
		key    string
		value  float64
		stored string // empty if it is refused
	}{
		{"producer_byte_rate", 1e8, "100000000"},
		{"producer_byte_rate", 1023.9999999, "1024"},
		{"consumer_byte_rate", math.MaxInt64, "9223372036854775807"},
		{"request_percentage", 200, "200.0"},
		{"request_percentage", 0.00025, "2.5E-4"},
		{"request_percentage", 1e7, "1.0E7"},
		{"producer_byte_rate", 1.5, ""}, {"producer_byte_rate", 0, ""}, {"producer_byte_rate", -1, ""}, {"producer_byte_rate", math.Inf(1), ""},
		{"request_percentage", 0, ""}, {"request_percentage", math.NaN(), ""}, {"request_percentage", math.Inf(1), ""},
		{"controller_mutation_rate", 1, ""},
	} {
		stored := conf.FormatQuota(c.key, c.value)
		if _, _, err := conf.ParseQuota(c.key, stored); (err != nil) != (c.stored == "") || err == nil && stored != c.stored {
			t.Errorf("%s=%v: stored as %q with error %v, want %q", c.key, c.value, stored, err, c.stored)
		}
	}
}

package conf

import (
	"fmt"
	"testing"
)

const twoNames = "listener.security.protocol.map=IN:PLAINTEXT,OUT:PLAINTEXT\ninter.broker.listener.name=IN\n"

func TestListenersResolve(t *testing.T) {
	for lines, want := range map[string]string{
		"":                                   "[PLAINTEXT://:9092] [PLAINTEXT://:9092]",
		"listeners=\nhost.name=":             "[PLAINTEXT://:9092] [PLAINTEXT://:9092]",
		"zookeeper.connect=embedded":         "[PLAINTEXT://localhost:9092] [PLAINTEXT://localhost:9092]",
		"zookeeper.connect=embedded\nport=0": "[PLAINTEXT://localhost:0] [PLAINTEXT://localhost:0]",
		"host.name=h\nport=1":                "[PLAINTEXT://h:1] [PLAINTEXT://h:1]",
		"host.name=::1":                      "[PLAINTEXT://[::1]:9092] [PLAINTEXT://[::1]:9092]",
		"host.name=h\nadvertised.port=2":     "[PLAINTEXT://h:9092] [PLAINTEXT://h:2]",
		"listeners=PLAINTEXT://0.0.0.0:1":    "[PLAINTEXT://0.0.0.0:1] [PLAINTEXT://:1]",
		"listeners=PLAINTEXT://[::]:1":       "[PLAINTEXT://[::]:1] [PLAINTEXT://:1]",

		"listeners=PLAINTEXT://:1\nadvertised.host.name=a":                     "[PLAINTEXT://:1] [PLAINTEXT://a:1]",
		"advertised.listeners=PLAINTEXT://my_host:2":                           "[PLAINTEXT://:9092] [PLAINTEXT://my_host:2]",
		twoNames + "listeners=IN://:0,OUT://:0":                                "[IN://:0 OUT://:0] [IN://:0 OUT://:0]",
		twoNames + "listeners=IN://10.0.0.1:1,OUT://[::1]:1":                   "[IN://10.0.0.1:1 OUT://[::1]:1] [IN://10.0.0.1:1 OUT://[::1]:1]",
		twoNames + "listeners=IN://:1,OUT://:2\nadvertised.listeners=IN://a:3": "[IN://:1 OUT://:2] [IN://a:3]",
	} {
		t.Run(lines, func(t *testing.T) {
			b := mustLoad(t, lines)
			wantEqual(t, fmt.Sprint(b.Listeners, b.AdvertisedListeners), want)
			wantNotices(t, b.Notices)
		})
	}
}

func TestListenerWarnings(t *testing.T) {
	b := mustLoad(t, "listeners=PLAINTEXT://localhost:1\nport=2\nadvertised.listeners=PLAINTEXT://kafka:1")
	wantNotices(t, b.Notices, Notice{true, `port="2": ignored, because listeners is set`}, Notice{true, "listens only on localhost:1"})
}

func TestBadListeners(t *testing.T) {
	for lines, want := range map[string]string{
		"listeners=localhost:9092":                     "NAME://host:port",
		"listeners=,":                                  "NAME://host:port",
		"listeners=PLAINTEXT://localhost":              "host:port",
		"listeners=PLAINTEXT://h:65536":                "0 to 65535",
		"listeners=PLAINTEXT://h：9092":                 "plain colons",
		"listeners=PLAINTEXT://<ip>:9092":              "not a host name",
		"listeners=PLAINTEXT://10.0.0.256:9092":        "not a host name",
		"listeners=PLAINTEXT://:1,plaintext://:2":      "two listeners are named PLAINTEXT",
		"listeners=PLAINTEXT://:1,SSL://:2":            "set ssl.keystore.location",
		"listeners=IN://:1":                            "add IN:PLAINTEXT",
		"listener.security.protocol.map=PLAINTEXT:SSL": "set ssl.keystore.location",
		"listener.security.protocol.map=A:HTTP":        "NAME:PROTOCOL",
		"listeners=IN://:1,OUT://:1\n" + twoNames:      "same port",
		"advertised.listeners=PLAINTEXT://0.0.0.0:1":   "cannot connect to 0.0.0.0",
		"advertised.host.name=0.0.0.0":                 "cannot connect to 0.0.0.0",
		"advertised.listeners=OUT://a:1":               "none named OUT",
		"inter.broker.listener.name=IN":                "not advertised",

		"security.inter.broker.protocol=SSL":                                       "not advertised",
		"security.inter.broker.protocol=SSL\ninter.broker.listener.name=PLAINTEXT": "whose protocol is PLAINTEXT",
		"listeners=IN://:1\nlistener.security.protocol.map=IN:PLAINTEXT":           "set inter.broker.listener.name",
	} {
		t.Run(lines, func(t *testing.T) {
			_, err := Load(Sources{File: writeFile(t, withRequired(lines))})
			wantError(t, err, "server.properties:1: ", want)
		})
	}
}

package conf

import (
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
)

var (
	hostOnly    = checkedBy("a host name or IP address", parseHost).optional()
	hostAndPort = checkedBy("host:port", func(text string) (string, error) {
		host, _, err := parseHostPort(text)
		return host, err
	})

	hostName   = regexp.MustCompile(`^\w[\w.-]*$`)
	dottedQuad = regexp.MustCompile(`^[\d.]+$`)
)

// parseHost checks a host name or IP address, and takes an IPv6 one out of its brackets.
func parseHost(text string) (string, error) {
	host := text
	if strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]") {
		host = text[1 : len(text)-1]
	}
	if _, err := netip.ParseAddr(host); err != nil && (!hostName.MatchString(text) || dottedQuad.MatchString(text)) {
		return "", fmt.Errorf("%q is not a host name or IP address", text)
	}
	return host, nil
}

// parseHostPort checks host:port, in which the host may be empty and the port 0.
func parseHostPort(text string) (host string, port int, err error) {
	host, portText, err := net.SplitHostPort(text)
	if err != nil {
		return "", 0, fmt.Errorf("%q is not one host:port; use plain colons and commas, and put an IPv6 address in brackets", text)
	}
	if host != "" {
		if host, err = parseHost(host); err != nil {
			return "", 0, err
		}
	}
	number, err := strconv.ParseUint(portText, 10, 16)
	if err != nil {
		return "", 0, fmt.Errorf("%q is not a port from 0 to 65535", portText)
	}
	return host, int(number), nil
}

func joinHostPort(host string, port int) string {
	return net.JoinHostPort(host, strconv.Itoa(port))
}

// isWildcard reports whether a host is 0.0.0.0 or its IPv6 counterpart.
func isWildcard(host string) bool { return net.ParseIP(host).IsUnspecified() }

func isLoopback(host string) bool {
	return strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
}

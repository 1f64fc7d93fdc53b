package security

import (
	"net/netip"
	"strconv"
	"strings"
)

// JavaHost spells an IP address as Java does, which is how Kafka's ACLs name a host:
// ::1 is 0:0:0:0:0:0:0:1. Anything else is returned as it is.
func JavaHost(host string) string {
	addr, err := netip.ParseAddr(host)
	if err != nil {
		return host
	}
	if addr = addr.Unmap(); addr.Is4() {
		return addr.String()
	}
	bytes, groups := addr.As16(), make([]string, 8)
	for i := range groups {
		groups[i] = strconv.FormatUint(uint64(bytes[2*i])<<8|uint64(bytes[2*i+1]), 16)
	}
	if addr.Zone() != "" {
		groups[7] += "%" + addr.Zone()
	}
	return strings.Join(groups, ":")
}

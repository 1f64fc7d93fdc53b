package protocol

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/conf"
)

const (
	// SizeBytes is the length of the size that opens every frame.
	SizeBytes = 4
	// prefixBytes covers the size, the API key and its version.
	prefixBytes = SizeBytes + 4

	minRequestBytes = 8 // key, version and correlation id
)

// ErrUnsupportedVersion reports a request of a served API at a version that is not.
var ErrUnsupportedVersion = errors.New("unsupported version")

// ParsePrefix returns the whole length of the request that starts at b, or zero if
// b is too short to tell, and whether it is one that brokers send. One that cannot
// be served is refused before it is read.
func ParsePrefix(b []byte, limits *conf.NetworkLimits) (length int, interBroker bool, err error) {
	if len(b) < SizeBytes {
		return 0, false, nil
	}
	size := int32(binary.BigEndian.Uint32(b))
	switch {
	case size < minRequestBytes:
		return 0, false, fmt.Errorf("a request starting %q claims %d bytes: is this a Kafka client?", b[:min(len(b), prefixBytes)], size)
	case size > limits.MaxRequestBytes:
		return 0, false, PastLimit("socket.request.max.bytes", "a request starting %q claims %d bytes, over the limit of %d", b[:min(len(b), prefixBytes)], size, limits.MaxRequestBytes)
	case len(b) < prefixBytes:
		return 0, false, nil
	}
	key := kmsg.Key(binary.BigEndian.Uint16(b[SizeBytes:]))
	api := LookupAPI(key)
	if api == nil {
		return 0, false, fmt.Errorf("API %d (%s) is not served", key, key.Name())
	}
	if setting, most := api.Size.limit(limits); size > most {
		return 0, false, PastLimit(setting, "a %s request of %d bytes is over the limit of %d", key.Name(), size, most)
	}
	return SizeBytes + int(size), api.InterBroker || api.IsBrokerVersion(int16(binary.BigEndian.Uint16(b[SizeBytes+2:]))), nil
}

// Request is a request frame with its header parsed. ClientID and Body alias the frame.
type Request struct {
	API           *API
	Version       int16
	CorrelationID int32
	ClientID      []byte
	Body          []byte
}

// ParseRequest parses the header of a whole frame that ParsePrefix accepted.
// With ErrUnsupportedVersion, only ClientID and Body are missing from the result.
func ParseRequest(frame []byte) (Request, error) {
	r := kbin.Reader{Src: frame[SizeBytes:]}
	request := Request{API: LookupAPI(kmsg.Key(r.Int16())), Version: r.Int16(), CorrelationID: r.Int32()}
	if api := request.API; (request.Version < api.MinVersion || request.Version > api.MaxVersion) && !api.IsBrokerVersion(request.Version) {
		return request, fmt.Errorf("%w: %v, where %d to %d are served", ErrUnsupportedVersion, request, api.MinVersion, api.MaxVersion)
	}
	if clientIDLength := r.Int16(); clientIDLength > 0 {
		request.ClientID = r.Span(int(clientIDLength))
	}
	if request.flexible() {
		skipTags(&r)
	}
	if !r.Ok() {
		return request, fmt.Errorf("the header of %v is cut short", request)
	}
	request.Body = r.Src
	return request, nil
}

func (r Request) flexible() bool { return r.Version >= r.API.firstFlexible }

// InterBroker reports whether this is a request that only brokers send.
func (r Request) InterBroker() bool { return r.API.InterBroker || r.API.IsBrokerVersion(r.Version) }

// String names the API and version.
func (r Request) String() string { return fmt.Sprintf("%s v%d", r.API.Key.Name(), r.Version) }

// Decode reads the body into message, whose byte fields then alias the frame. Weigh comes first.
func (r Request) Decode(message kmsg.Request) error {
	message.SetVersion(r.Version)
	if message.ReadFrom(r.Body) != nil {
		return r.malformed()
	}
	dropRepeats(message)
	return nil
}

func (r Request) malformed() error { return fmt.Errorf("the body of %v is malformed", r) }

func skipTags(r *kbin.Reader) {
	for n := r.Uvarint(); n > 0 && r.Ok(); n-- {
		r.Uvarint()
		r.Span(int(r.Uvarint()))
	}
}

// hasHeaderTags is false for ApiVersions, which a client must parse before it knows any version.
func hasHeaderTags(response kmsg.Response) bool {
	return response.IsFlexible() && response.Key() != kmsg.ApiVersions.Int16()
}

// AppendResponse appends response as a whole frame.
func AppendResponse(dst []byte, correlationID int32, response kmsg.Response) []byte {
	start := len(dst)
	dst = kbin.AppendInt32(append(dst, 0, 0, 0, 0), correlationID)
	if hasHeaderTags(response) {
		dst = append(dst, 0)
	}
	dst = response.AppendTo(dst)
	binary.BigEndian.PutUint32(dst[start:], uint32(len(dst)-start-SizeBytes))
	return dst
}

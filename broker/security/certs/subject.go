package certs

import (
	"crypto/x509"
	"encoding/asn1"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
)

// keywords are the attribute types that RFC 2253 has names for. EMAILADDRESS is not among them.
var keywords = map[string]string{
	"2.5.4.3": "CN", "2.5.4.6": "C", "2.5.4.7": "L", "2.5.4.8": "ST", "2.5.4.9": "STREET", "2.5.4.10": "O", "2.5.4.11": "OU",
	"0.9.2342.19200300.100.1.1": "UID", "0.9.2342.19200300.100.1.25": "DC",
}

var textTags = []int{asn1.TagUTF8String, asn1.TagPrintableString, asn1.TagT61String, asn1.TagIA5String, asn1.TagGeneralString, asn1.TagBMPString}

type attribute struct {
	Type  asn1.ObjectIdentifier
	Value asn1.RawValue
}

// attributeSET is a relative distinguished name. Its suffix tells encoding/asn1 that it is a set.
type attributeSET []attribute

// Subject returns a certificate's subject as Java's X500Principal.getName writes it, which is what ACLs
// hold. crypto/x509 would put the attributes in an order of its own, and escape them differently.
func Subject(certificate *x509.Certificate) string {
	var sets []attributeSET
	_, _ = asn1.Unmarshal(certificate.RawSubject, &sets) // it was parsed with the certificate
	var names []string
	for _, set := range slices.Backward(sets) {
		var attributes []string
		for _, a := range set {
			attributes = append(attributes, a.String())
		}
		names = append(names, strings.Join(attributes, "+"))
	}
	return strings.Join(names, ",")
}

func (a attribute) String() string {
	name, known := keywords[a.Type.String()]
	if !known {
		name = a.Type.String()
	}
	if !known || !slices.Contains(textTags, a.Value.Tag) {
		return fmt.Sprintf("%s=#%s", name, hex.EncodeToString(a.Value.FullBytes))
	}
	// Java 17 reads every kind of string as UTF-8.
	value := string(a.Value.Bytes)
	const padding = " \r"
	start, end := len(value)-len(strings.TrimLeft(value, padding)), len(strings.TrimRight(value, padding))
	var escaped strings.Builder
	for i, r := range value {
		switch {
		case r == 0:
			escaped.WriteString(`\00`)
			continue
		case i < start || i >= end || strings.ContainsRune(`,=+<>#;"\`, r):
			escaped.WriteByte('\\')
		}
		escaped.WriteRune(r)
	}
	return name + "=" + escaped.String()
}

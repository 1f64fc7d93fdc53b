// Package tls tests secured listeners through real clients and the tools.
package tls

// Package wire tests what a broker says on a socket, one request at a time.
// Each test is named for a behaviour of Apache Kafka that some client relies on.
package wire

// Package differential sends the same seeded requests to Gregor and to Apache Kafka, and compares the answers.
// docs/differences.md has the results.
package differential

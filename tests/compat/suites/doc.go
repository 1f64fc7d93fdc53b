// Package suites runs the test suites of Go's Kafka clients against Gregor.
// docs/compatibility-suites.md has the results, and the reason for each case that skips.
package suites

// Package replication tests clusters of in-process brokers through the ways in
// which a replicated log loses records or hangs. Each test is named after its scenario.
package replication

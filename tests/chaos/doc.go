// Package chaos runs real broker processes on a three-node Apache ZooKeeper ensemble: under
// seeded faults for "make chaos", and under steady churn for "make soak". See docs/chaos.md.
package chaos

// Package simulation runs whole clusters of real brokers on virtual time, under the faults that a
// seed chooses, and has package history check the outcome. See docs/simulation.md.
//
// Its tests need the build tag synctests, with which franz-go's locks let virtual time pass.
package simulation

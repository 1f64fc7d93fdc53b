//go:build !linux

package protocol

const moreFollows = 0

// Package zkclient holds one ZooKeeper session and gives typed access to every
// znode that Kafka keeps. No other package spells a path.
package zkclient

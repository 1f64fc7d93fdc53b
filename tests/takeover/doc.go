// Package takeover starts Gregor on the settings, log dirs and ZooKeeper tree that Apache Kafka left.
package takeover

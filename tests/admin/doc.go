// Package admin tests a cluster's administration from outside: through an admin
// client, and through the znodes that Kafka's own tools write.
package admin

// Package access walks every API as clients that may not use it. With the build tag kafka,
// the same walk runs on Apache Kafka, which shows that what it expects is what Kafka does.
package access

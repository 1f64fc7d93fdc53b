// Package apache fetches Apache Kafka, and other Java software that Gregor is measured and tested against.
package apache

import (
	"context"
	"io"
)

// A Release is one of Apache Kafka's broker, as Maven knows it.
type Release struct {
	Artifact, Version string
	// extras are what it needs and does not declare.
	extras []Artifact
}

// Releases has the newest first.
var Releases = []Release{
	// The logger and the tools that its distribution has.
	{"kafka_2.13", "3.9.1", []Artifact{{"org.slf4j", "slf4j-reload4j", "1.7.36"}, Kafka("kafka-tools", "3.9.1")}},
	// Part of Java when it was released.
	{"kafka_2.11", "0.11.0.2", []Artifact{{"javax.xml.bind", "jaxb-api", "2.3.1"}}},
}

// Jars fetches the release, and returns the directory under jarCache of its jars.
func (r Release) Jars(ctx context.Context, jarCache string, progress io.Writer) (string, error) {
	return Fetch(ctx, jarCache, progress, append([]Artifact{Kafka(r.Artifact, r.Version)}, r.extras...)...)
}

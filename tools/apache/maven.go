// Package apache fetches the releases of Apache Kafka that Gregor is measured and tested against.
package apache

import (
	"context"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"os/exec"
	"path/filepath"
)

// A Release is one of Apache Kafka, as Maven knows it.
type Release struct {
	Artifact, Version string
	// extras are what it needs and does not declare.
	extras []dependency
}

// Releases has the newest first.
var Releases = []Release{
	// The logger and the tools that its distribution has.
	{"kafka_2.13", "3.9.1", []dependency{{"org.slf4j", "slf4j-reload4j", "1.7.36"}, {"org.apache.kafka", "kafka-tools", "3.9.1"}}},
	// Part of Java when it was released.
	{"kafka_2.11", "0.11.0.2", []dependency{{"javax.xml.bind", "jaxb-api", "2.3.1"}}},
}

const pomFormat = `<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>gregor</groupId><artifactId>bench</artifactId><version>0</version>
  <dependencies>%s</dependencies>
</project>
`

type dependency struct {
	group, artifact, version string
}

func (d dependency) xml() string {
	return fmt.Sprintf("<dependency><groupId>%s</groupId><artifactId>%s</artifactId><version>%s</version></dependency>",
		d.group, d.artifact, d.version)
}

// Jars returns the directory under jarCache of the release's jars, which Maven fills the first time.
func (r Release) Jars(ctx context.Context, jarCache string, progress io.Writer) (string, error) {
	dependencies := dependency{"org.apache.kafka", r.Artifact, r.Version}.xml()
	for _, extra := range r.extras {
		dependencies += extra.xml()
	}
	pom := fmt.Appendf(nil, pomFormat, dependencies)
	// The checksum keeps the jars of an older pom from being taken for this one's.
	jars, err := filepath.Abs(filepath.Join(jarCache, fmt.Sprintf("%s-%08x", r.Version, crc32.ChecksumIEEE(pom))))
	if err != nil {
		return "", err
	}
	if _, err := os.Stat(jars); err == nil {
		return jars, nil
	}
	if _, err := exec.LookPath("mvn"); err != nil {
		return "", fmt.Errorf("fetching Apache Kafka takes Maven: %w", err)
	}
	fmt.Fprintf(progress, "fetching Kafka %s with Maven\n", r.Version)

	// The jars get their name only once all are there.
	if err := os.MkdirAll(jarCache, 0o755); err != nil {
		return "", err
	}
	project, err := os.MkdirTemp(jarCache, "maven-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(project)
	if err := os.WriteFile(filepath.Join(project, "pom.xml"), pom, 0o644); err != nil {
		return "", err
	}
	mvn := exec.CommandContext(ctx, "mvn", "--batch-mode", "--quiet", "dependency:copy-dependencies", "-DoutputDirectory=jars")
	mvn.Dir = project
	if output, err := mvn.CombinedOutput(); err != nil {
		return "", fmt.Errorf("fetching Kafka %s: mvn: %w\n%.2000s", r.Version, err, output)
	}
	return jars, os.Rename(filepath.Join(project, "jars"), jars)
}

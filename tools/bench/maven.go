package main

import (
	"context"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"os/exec"
	"path/filepath"
)

const jarCache = "build/kafka"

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

// fetchJars returns the directory of a release's jars, which Maven fills the first time.
func fetchJars(ctx context.Context, r release, progress io.Writer) (string, error) {
	dependencies := dependency{"org.apache.kafka", r.artifact, r.version}.xml()
	for _, extra := range r.extras {
		dependencies += extra.xml()
	}
	pom := fmt.Appendf(nil, pomFormat, dependencies)
	// The checksum keeps the jars of an older pom from being taken for this one's.
	jars, err := filepath.Abs(filepath.Join(jarCache, fmt.Sprintf("%s-%08x", r.version, crc32.ChecksumIEEE(pom))))
	if err != nil {
		return "", err
	}
	if _, err := os.Stat(jars); err == nil {
		return jars, nil
	}
	if _, err := exec.LookPath("mvn"); err != nil {
		return "", fmt.Errorf("fetching Apache Kafka takes Maven: %w", err)
	}
	fmt.Fprintf(progress, "fetching Kafka %s with Maven\n", r.version)

	// The jars get their name only once all are there.
	project, err := makeScratch(jarCache)
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(project)
	if err := os.WriteFile(filepath.Join(project, "pom.xml"), pom, 0o644); err != nil {
		return "", err
	}
	mvn := exec.CommandContext(ctx, "mvn", "--batch-mode", "--quiet", "dependency:copy-dependencies", "-DoutputDirectory=jars")
	mvn.Dir, mvn.SysProcAttr = project, childAttributes()
	if output, err := mvn.CombinedOutput(); err != nil {
		return "", fmt.Errorf("fetching Kafka %s: mvn: %w\n%s", r.version, err, tail(output))
	}
	return jars, os.Rename(filepath.Join(project, "jars"), jars)
}

package apache

import (
	"context"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

const (
	pomFormat = `<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>gregor</groupId><artifactId>bench</artifactId><version>0</version>
  <dependencies>%s</dependencies>
</project>
`
	dependencyFormat = "<dependency><groupId>%s</groupId><artifactId>%s</artifactId><version>%s</version></dependency>"
)

// An Artifact is a jar as Maven knows it.
type Artifact struct {
	Group, Name, Version string
}

// Kafka returns one of Apache Kafka's own artifacts.
func Kafka(name, version string) Artifact { return Artifact{"org.apache.kafka", name, version} }

// Fetch returns a directory under jarCache that holds the artifacts and all that they depend on.
// Maven fills it the first time. It is named after the version of the first.
func Fetch(ctx context.Context, jarCache string, progress io.Writer, artifacts ...Artifact) (string, error) {
	var dependencies strings.Builder
	for _, a := range artifacts {
		fmt.Fprintf(&dependencies, dependencyFormat, a.Group, a.Name, a.Version)
	}
	first, pom := artifacts[0], fmt.Appendf(nil, pomFormat, &dependencies)
	// The checksum keeps the jars of another pom from being taken for this one's.
	jars, err := filepath.Abs(filepath.Join(jarCache, fmt.Sprintf("%s-%08x", first.Version, crc32.ChecksumIEEE(pom))))
	if err != nil {
		return "", err
	}
	if _, err := os.Stat(jars); err == nil {
		return jars, nil
	}
	fmt.Fprintf(progress, "fetching %s %s with Maven\n", first.Name, first.Version)
	if err := copyDependencies(ctx, pom, jars); err != nil {
		return "", fmt.Errorf("fetching %s %s with Maven: %w", first.Name, first.Version, err)
	}
	return jars, nil
}

// copyDependencies gives the directory its name only once all the jars are there.
func copyDependencies(ctx context.Context, pom []byte, jars string) error {
	jarCache := filepath.Dir(jars)
	if err := os.MkdirAll(jarCache, 0o755); err != nil {
		return err
	}
	project, err := os.MkdirTemp(jarCache, "maven-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(project)
	if err := os.WriteFile(filepath.Join(project, "pom.xml"), pom, 0o644); err != nil {
		return err
	}
	mvn := exec.CommandContext(ctx, "mvn", "--batch-mode", "--quiet", "dependency:copy-dependencies", "-DoutputDirectory=jars")
	mvn.Dir = project
	if output, err := mvn.CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%.2000s", err, output)
	}
	return os.Rename(filepath.Join(project, "jars"), jars)
}

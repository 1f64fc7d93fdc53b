package conf

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
)

// The tools take their credentials from the variables that would give them to a broker.
const (
	ZooKeeperCredentialsVariable     = "KAFKA_ZOOKEEPER_DIGEST_CREDENTIALS"
	ZooKeeperCredentialsFileVariable = ZooKeeperCredentialsVariable + "_FILE"
)

const (
	credentialsKey     = "zookeeper.digest.credentials"
	credentialsFileKey = credentialsKey + ".file"

	// Each identity is in the ACL of every znode.
	maxIdentities      = 4
	maxCredentialBytes = 256
)

// ZooKeeperCredentials returns the user:password pairs that a tool's environment gives it, if any.
func ZooKeeperCredentials(getenv func(string) string) ([]string, error) {
	text, file := strings.TrimSpace(getenv(ZooKeeperCredentialsVariable)), strings.TrimSpace(getenv(ZooKeeperCredentialsFileVariable))
	switch {
	case text != "" && file != "":
		return nil, fmt.Errorf("both %s and %s are set; unset one", ZooKeeperCredentialsVariable, ZooKeeperCredentialsFileVariable)
	case text != "":
		if err := checkCredential(text); err != nil {
			return nil, fmt.Errorf("%s: %w", ZooKeeperCredentialsVariable, err)
		}
		return []string{text}, nil
	case file != "":
		credentials, err := readCredentials(file)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", ZooKeeperCredentialsFileVariable, err)
		}
		return credentials, nil
	}
	return nil, nil
}

func (r *reader) zooKeeperCredentials() ([]string, error) {
	switch text, file := r.given[credentialsKey], r.given[credentialsFileKey]; {
	case r.isSet(credentialsKey) && r.isSet(credentialsFileKey):
		return nil, file.errorf("%s is set too; remove one", credentialsKey)
	case r.isSet(credentialsKey):
		if err := checkCredential(text.value); err != nil {
			return nil, text.errorf("%v", err)
		}
		return []string{text.value}, nil
	case r.isSet(credentialsFileKey):
		credentials, err := readCredentials(file.value)
		if err != nil {
			return nil, file.errorf("%v", err)
		}
		return credentials, nil
	case r.bool("zookeeper.set.acl"):
		return nil, r.given["zookeeper.set.acl"].errorf("znodes need an owner: set %s to user:password, or %s", credentialsKey, credentialsFileKey)
	}
	return nil, nil
}

// readCredentials reads one user:password from each line that is neither blank nor a comment.
func readCredentials(file string) ([]string, error) {
	content, err := readBounded(file)
	if err != nil {
		return nil, err
	}
	var credentials []string
	for i, line := range strings.Split(strings.TrimPrefix(string(content), "\ufeff"), "\n") {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		if err := checkCredential(line); err != nil {
			return nil, fmt.Errorf("%s:%d: %w", file, i+1, err)
		}
		credentials = append(credentials, line)
	}
	if len(credentials) == 0 || len(credentials) > maxIdentities {
		return nil, fmt.Errorf("%s has %d lines of user:password, and needs 1 to %d", file, len(credentials), maxIdentities)
	}
	return credentials, nil
}

// checkCredential never quotes the text. It takes only ASCII, as ZooKeeper hashes the rest by the locale of its JVM.
func checkCredential(text string) error {
	user, password, _ := strings.Cut(text, ":")
	switch {
	case user == "" || password == "":
		return errors.New("expected user:password")
	case len(text) > maxCredentialBytes || strings.ContainsFunc(text, func(r rune) bool { return r > unicode.MaxASCII || unicode.IsControl(r) }):
		return fmt.Errorf("user:password must be printable ASCII, and at most %d characters", maxCredentialBytes)
	}
	return nil
}

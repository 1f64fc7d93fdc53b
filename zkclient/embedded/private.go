package embedded

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const (
	// SecretFile makes every server on the store beside it private. It holds a user:password.
	SecretFile = "zookeeper.secret"
	// addressFile says where the server that has the store locked is listening.
	addressFile = "zookeeper.address"

	ownerOnly = 0o600
)

// Privacy says what Start does about SecretFile, which it touches only with the store locked.
type Privacy int

const (
	// AsItWas serves privately if the file is there.
	AsItWas Privacy = iota
	// Private creates the file if it is missing.
	Private
	// Public removes it, unless it holds one of the Config's Secrets.
	Public
	// Exclusive is for a tool's own use. It leaves the file as it is, and serves privately by a secret that is stored nowhere.
	Exclusive
)

func newSecret() string { return "gregor:" + rand.Text() }

// ReadSecret returns the secret of the store in dir, which is empty if that is not private.
func ReadSecret(dir string) (string, error) {
	path := filepath.Join(dir, SecretFile)
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	secret := strings.TrimSpace(string(content))
	if user, password, _ := strings.Cut(secret, ":"); user == "" || password == "" || len(secret) > maxCredentialBytes {
		return "", fmt.Errorf("%q does not hold user:password; remove it, and a broker that needs one makes another", path)
	}
	return secret, nil
}

// ReadAddress returns that of the server which is running on the store in dir.
func ReadAddress(dir string) (string, error) {
	address, err := os.ReadFile(filepath.Join(dir, addressFile))
	return string(address), err
}

// settleSecret returns the secret to serve by, if any.
func settleSecret(cfg Config) (string, error) {
	if cfg.Privacy == Exclusive {
		return newSecret(), nil
	}
	path := filepath.Join(cfg.Dir, SecretFile)
	secret, err := ReadSecret(cfg.Dir)
	switch {
	case err != nil || secret == "" && cfg.Privacy != Private:
		return "", err
	case secret == "":
		secret = newSecret()
		return secret, writeDurably(path, secret+"\n")
	case cfg.Privacy == Public && !slices.Contains(cfg.Secrets, secret):
		cfg.Logger.Warnf("Nothing asks for security any more, so %s is removed and the embedded ZooKeeper is open to all who can reach it", path)
		return "", os.Remove(path)
	}
	return secret, os.Chmod(path, ownerOnly)
}

// writeDurably leaves the whole file or none, and never one that others can read.
func writeDurably(path, content string) error {
	draft := path + draftSuffix
	_ = os.Remove(draft)
	file, err := os.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL, ownerOnly)
	if err != nil {
		return err
	}
	_, err = file.WriteString(content)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := os.Rename(draft, path); err != nil {
		return err
	}
	return syncDir(filepath.Dir(path))
}

// announcedStore keeps addressFile for as long as the store is locked.
type announcedStore struct {
	Store
	file string
}

// announce does without the file if it cannot be written, as on a full disk: only tools need it.
func announce(store Store, dir, address string) Store {
	file := filepath.Join(dir, addressFile)
	_ = os.WriteFile(file, []byte(address), ownerOnly)
	return announcedStore{store, file}
}

func (s announcedStore) Close() error {
	_ = os.Remove(s.file)
	return s.Store.Close()
}

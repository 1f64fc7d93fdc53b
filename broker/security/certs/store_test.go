package certs

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/youmark/pkcs8"
	"golang.org/x/text/encoding/unicode"

	"gregor/broker/security/securitytest"
	"gregor/conf"
	"gregor/zkclient/zktest"
)

var formats = []securitytest.Format{securitytest.PEM, securitytest.PKCS12, securitytest.JKS}

func stores(keystore, truststore string) settings {
	return settings{
		"ssl.keystore.location": keystore, "ssl.keystore.password": securitytest.Password,
		"ssl.truststore.location": truststore, "ssl.truststore.password": securitytest.Password,
	}
}

var mutual = settings{"ssl.client.auth": "required"}

func TestEachFormatOpensWhateverItsTypeSays(t *testing.T) {
	t.Parallel()
	root := securitytest.NewAuthority(t, "root")
	id := root.Intermediate("issuing").Issue("alice")
	for _, format := range formats {
		t.Run(string(format), func(t *testing.T) {
			given := stores(securitytest.File(t, id.Keystore(format)), securitytest.File(t, root.Truststore(format)))
			given["ssl.keystore.type"], given["ssl.truststore.type"] = "JKS", "PKCS12"
			serve(t, true, given, mutual).admits(t, mustLoadClient(t, given), "User:CN=alice")
		})
	}
}

func TestPEMAsPeopleSaveIt(t *testing.T) {
	t.Parallel()
	root := securitytest.NewAuthority(t, "root")
	id := root.Intermediate("issuing").Issue("alice")
	s := serve(t, false, root.Settings("broker"), mutual)
	key, chain := string(id.KeyPEM()), string(id.ChainPEM())
	backwards := strings.SplitAfter(chain, "END CERTIFICATE-----\n")
	slices.Reverse(backwards)
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(key + chain)
	must(t, err)
	for name, content := range map[string]string{
		"key last":       chain + key,
		"root first":     key + strings.Join(backwards, ""),
		"CRLF and a BOM": "\ufeff" + strings.ReplaceAll(key+chain, "\n", "\r\n"),
		"UTF-16":         wide,
		"with remarks":   "Bag Attributes\n  friendlyName: alice\n" + key + "# ---------- the chain ----------\n" + chain,
		"on one line":    strings.ReplaceAll(key+chain, "\n", ""),
		"escaped breaks": strings.ReplaceAll(key+chain, "\n", `\n`),
	} {
		t.Run(name, func(t *testing.T) {
			s.admits(t, mustLoadClient(t, merged(trusting(root), settings{"ssl.keystore.location": securitytest.File(t, []byte(content))})), "User:CN=alice")
		})
	}
	inline := settings{"ssl.keystore.key": strings.ReplaceAll(key, "\n", " "), "ssl.keystore.certificate.chain": strings.ReplaceAll(chain, "\n", " ")}
	s.admits(t, mustLoadClient(t, merged(trusting(root), inline)), "User:CN=alice")
}

func encryptedPEM(t *testing.T, id *securitytest.Identity) []byte {
	der, err := pkcs8.MarshalPrivateKey(id.Key, []byte(securitytest.Password), nil)
	must(t, err)
	return append(pem.EncodeToMemory(&pem.Block{Type: "ENCRYPTED PRIVATE KEY", Bytes: der}), id.ChainPEM()...)
}

func TestBadStoresAreExplained(t *testing.T) {
	t.Parallel()
	ca := securitytest.NewAuthority(t, "ca")
	id := ca.Issue("alice")
	whole := id.Keystore(securitytest.PEM)
	for name, c := range map[string]struct {
		content  []byte
		password string
		want     string
	}{
		"empty":              {nil, "", "it is empty"},
		"text":               {[]byte("changeit"), "", "not PEM, PKCS12 or JKS"},
		"DER":                {id.Certificate().Raw, "", "openssl x509 -inform der"},
		"JCEKS":              {[]byte("\xce\xce\xce\xce\x00"), "", "keytool -importkeystore"},
		"no key":             {id.ChainPEM(), "", "no private key"},
		"no certificate":     {id.KeyPEM(), "", "no certificate"},
		"another's key":      {append(ca.Issue("bob").KeyPEM(), id.ChainPEM()...), "", "belongs to its key"},
		"cut in the chain":   {whole[:len(whole)-100], "", "cut short"},
		"locked key":         {encryptedPEM(t, id), "", "set ssl.key.password"},
		"wrong key password": {encryptedPEM(t, id), wrong, "does not open with ssl.key.password"},
		"locked PKCS12":      {id.Keystore(securitytest.PKCS12), "", "set ssl.keystore.password"},
		"wrong PKCS12":       {id.Keystore(securitytest.PKCS12), wrong, "does not open with ssl.keystore.password"},
		"wrong JKS":          {id.Keystore(securitytest.JKS), wrong, "does not open with ssl.keystore.password"},
		"PKCS12 truststore":  {ca.Truststore(securitytest.PKCS12), securitytest.Password, "no private key"},
		"JKS truststore":     {ca.Truststore(securitytest.JKS), securitytest.Password, "no private key"},
		"cut PKCS12":         {id.Keystore(securitytest.PKCS12)[:500], securitytest.Password, "cut short"},
		"cut JKS":            {id.Keystore(securitytest.JKS)[:500], securitytest.Password, "cut short"},
	} {
		t.Run(name, func(t *testing.T) {
			path := securitytest.File(t, c.content)
			_, err := loadClient(t, settings{"ssl.keystore.location": path, "ssl.keystore.password": c.password, "ssl.key.password": c.password})
			wantError(t, err, "ssl.keystore.location", path, c.want)
		})
	}
	_, err := loadClient(t, settings{"ssl.truststore.location": filepath.Join(t.TempDir(), "absent")})
	wantError(t, err, "ssl.truststore.location", "absent", "no such file")
	_, err = loadClient(t, settings{"ssl.truststore.certificates": string(id.KeyPEM())})
	wantError(t, err, "ssl.truststore.certificates", "no certificate to trust")
}

func TestJKSTruststoreNeedsNoPassword(t *testing.T) {
	t.Parallel()
	ca := securitytest.NewAuthority(t, "ca")
	client := mustLoadClient(t, settings{"ssl.truststore.location": securitytest.File(t, ca.Truststore(securitytest.JKS))})
	serve(t, false, ca.Settings("broker")).admits(t, client, "User:ANONYMOUS")
}

// The broker's issuer may be a public one, whose other customers are not its clients.
func TestKeystoreAsTruststoreDoesNotTrustItsIssuer(t *testing.T) {
	t.Parallel()
	ca := securitytest.NewAuthority(t, "ca")
	broker := ca.Issue("broker")
	for _, format := range []securitytest.Format{securitytest.PKCS12, securitytest.JKS} {
		both := securitytest.File(t, broker.Keystore(format))
		s := serve(t, true, stores(both, both), mutual)
		s.admits(t, mustLoadClient(t, stores(both, both)), "User:CN=broker")
		s.refuses(t, mustLoadClient(t, ca.Settings("stranger")), "does not accept the certificate")
	}
}

// workshop runs a real tool in a directory that holds an authority's ca.pem and alice's alice.key and alice.pem.
type workshop struct {
	*testing.T
	dir, tool string
	ca        *securitytest.Authority
}

func newWorkshop(t *testing.T, tool string) workshop {
	if _, err := exec.LookPath(tool); err != nil {
		zktest.Missing(t, tool)
	}
	w := workshop{t, t.TempDir(), tool, securitytest.NewAuthority(t, "ca")}
	alice := w.ca.Issue("alice")
	for name, content := range map[string][]byte{"ca.pem": w.ca.ChainPEM(), "alice.key": alice.KeyPEM(), "alice.pem": alice.ChainPEM()} {
		must(t, os.WriteFile(w.path(name), content, 0o600))
	}
	return w
}

func (w workshop) path(name string) string { return filepath.Join(w.dir, name) }

// run puts the stores' password for each @.
func (w workshop) run(args string) []byte {
	w.Helper()
	cmd := exec.CommandContext(w.Context(), w.tool, strings.Fields(strings.ReplaceAll(args, "@", securitytest.Password))...)
	var complaints strings.Builder
	cmd.Dir, cmd.Stderr = w.dir, &complaints
	out, err := cmd.Output()
	if err != nil {
		w.Fatalf("%s %s: %v: %s%s", w.tool, args, err, out, &complaints)
	}
	return out
}

func TestStoresThatOpenSSLMakes(t *testing.T) {
	t.Parallel()
	w := newWorkshop(t, "openssl")
	s := serve(t, false, w.ca.Settings("broker"), mutual)
	chain, err := os.ReadFile(w.path("alice.pem"))
	must(t, err)
	load := func(command, password string) (*Credentials, error) {
		content := w.run(command)
		if !strings.HasPrefix(command, "pkcs12") {
			content = append(content, chain...)
		}
		return loadClient(t, merged(trusting(w.ca), settings{
			"ssl.keystore.location": securitytest.File(t, content), "ssl.keystore.password": password, "ssl.key.password": password,
		}))
	}
	const tripleDES = "pkcs8 -topk8 -in alice.key -v1 PBE-SHA1-3DES -passout pass:@"
	for _, command := range []string{
		"ec -in alice.key",
		"pkcs8 -topk8 -in alice.key -passout pass:@",
		tripleDES,
		"pkcs12 -export -inkey alice.key -in alice.pem -passout pass:@",
		"pkcs12 -export -inkey alice.key -in alice.pem -passout pass:@ -keypbe PBE-SHA1-3DES -certpbe PBE-SHA1-3DES -macalg sha1",
	} {
		client, err := load(command, securitytest.Password)
		must(t, err)
		s.admits(t, client, "User:CN=alice")
	}
	_, err = load(tripleDES, wrong)
	wantError(t, err, "does not open with ssl.key.password")
	_, err = load("ec -in alice.key -aes256 -passout pass:@", securitytest.Password)
	wantError(t, err, "openssl pkcs8 -topk8")

	w.run("pkcs12 -export -nokeys -in ca.pem -passout pass:@ -out trust.p12")
	_, err = loadClient(t, stores("", w.path("trust.p12")))
	wantError(t, err, "not marked as trusted")
}

func TestStoresThatKeytoolMakes(t *testing.T) {
	t.Parallel()
	w := newWorkshop(t, "keytool")
	// By default keytool writes PKCS12, whatever the file is called.
	for i, c := range []struct{ flags, keyPassword string }{{"", securitytest.Password}, {"-storetype JKS", "another-one"}} {
		keytool := func(args string) {
			w.run(fmt.Sprintf("%s -keystore %d.jks -storepass @ -noprompt -J-XX:TieredStopAtLevel=1 %s", args, i, c.flags))
		}
		keytool("-genkeypair -alias broker -keyalg EC -dname CN=localhost -keypass " + c.keyPassword)
		keytool("-importcert -alias ca -file ca.pem")
		both := w.path(fmt.Sprintf("%d.jks", i))
		s := serve(t, true, stores(both, both), mutual, settings{"ssl.key.password": c.keyPassword})
		s.admits(t, mustLoadClient(t, merged(holding(t, w.ca.Issue("alice")), settings{
			"ssl.truststore.location": both, "ssl.truststore.password": securitytest.Password,
		})), "User:CN=alice")
	}
}

func FuzzPEM(f *testing.F) {
	id := securitytest.NewAuthority(f, "ca").Issue("alice")
	f.Add(id.Keystore(securitytest.PEM))
	f.Add([]byte("-----BEGIN A-----AA==-----END B-----"))
	f.Fuzz(func(t *testing.T, content []byte) {
		keys, _ := pemFormat{}.keys(conf.Store{}, content)
		for _, key := range keys {
			if _, err := x509.ParseCertificate(key.Certificate[0]); err != nil {
				t.Errorf("a key came without its certificate: %v", err)
			}
			Subject(key.Leaf)
		}
	})
}

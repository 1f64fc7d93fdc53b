package scram

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"

	xdg "github.com/xdg-go/scram"

	"gregor/broker/security"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func setPassword(store *Store, user, password string) map[string]string {
	config := map[string]string{SHA256.Name: must(SHA256.FromPassword(password, DefaultIterations)).Encode()}
	must(0, store.Set(user, config))
	return config
}

// begin has an independent client send its first message, and returns its final one.
func begin(store *Store, user, password string) (server *Exchange, client *xdg.ClientConversation, final string) {
	client = must(xdg.SHA256.NewClientUnprepped(user, password, "")).NewConversation()
	server = SHA256.NewExchange(store, []byte("cluster"))
	challenge, _, err := server.Step([]byte(must(client.Step(""))))
	return server, client, must(client.Step(string(must(challenge, err))))
}

func TestBothSidesProveThemselves(t *testing.T) {
	// SASLprep would change the last two.
	for user, password := range map[string]string{"alice": "x", "CN=a,O=b=2C": "a,b=c", "zoë": "I\u00adX\u00a0Ⅸ", "Ⅸ": "\x07"} {
		store := NewStore()
		setPassword(store, user, password)
		server, client, final := begin(store, user, password)
		answer, done, err := server.Step([]byte(final))
		if err != nil || !done || server.User() != user {
			t.Fatalf("%q: done %v as %q, error %v", user, done, server.User(), err)
		}
		if _, err := client.Step(string(answer)); err != nil || !client.Valid() {
			t.Errorf("%q: the client rejects the server: %v", user, err)
		}
	}
}

func TestFinalMessagesThatProveNothing(t *testing.T) {
	store := NewStore()
	setPassword(store, "alice", "right")
	refused := func(name string, server *Exchange, final, want string) {
		t.Helper()
		if answer, done, err := server.Step([]byte(final)); done || answer != nil || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %q, done %v and error %v, want %q", name, answer, done, err, want)
		}
	}
	server, _, final := begin(store, "alice", "wrong")
	refused("wrong password", server, final, security.ErrWrongPassword.Error())
	server, _, final = begin(store, "bob", "right")
	refused("unknown user", server, final, security.ErrUnknownUser.Error())

	_, _, recorded := begin(store, "alice", "right")
	server, _, _ = begin(store, "alice", "right")
	refused("replay", server, recorded, "nonce")
	for _, malformed := range []string{"", "c=biws", ",p=", recorded[:len(recorded)-4], recorded + ",x=y", recorded[1:]} {
		refused(malformed, server, malformed, "malformed")
	}

	server, _, final = begin(store, "alice", "right")
	setPassword(store, "alice", "changed")
	refused("changed meanwhile", server, final, security.ErrWrongPassword.Error())
}

func TestFirstMessages(t *testing.T) {
	for message, want := range map[string]string{
		"n,,n=alice,r=abc":                 "",
		"y,,n=alice,r=abc":                 "",
		"n,a=a=2Cb,n=a=2Cb,r=abc":          "",
		"n,,n=alice,r=abc,tokenauth=false": "",
		"n,,n=alice,r=abc,tokenauth=TRUE":  "delegation tokens",
		"n,a=admin,n=alice,r=abc":          "authorization id",
		"n,alice,n=alice,r=abc":            "authorization id",
		"p=tls-unique,,n=alice,r=abc":      "channel binding",
		"n,,m=x,n=alice,r=abc":             "malformed",
		"n,,n=a=b,r=abc":                   "malformed",
		"n,,n=\xff,r=abc":                  "malformed",
		"n,,n=,r=abc":                      "malformed",
		"n,,n=alice,r=":                    "malformed",
		"n,,n=alice,r=a\nb":                "malformed",
		"\x00alice\x00password":            "malformed",
		"":                                 "malformed",
	} {
		_, done, err := SHA512.NewExchange(NewStore(), nil).Step([]byte(message))
		if done || (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%q: done %v and error %v, want %q", message, done, err, want)
		}
	}
}

func TestAnUnknownUserHasASteadySaltOfItsOwn(t *testing.T) {
	salt := func(m *Mechanism, key, user string) string {
		challenge, _, err := m.NewExchange(NewStore(), []byte(key)).Step([]byte("n,,n=" + user + ",r=abc"))
		return strings.SplitN(string(must(challenge, err)), ",", 2)[1]
	}
	first := salt(SHA256, "key", "bob")
	if first != salt(SHA256, "key", "bob") || !strings.HasSuffix(first, ",i=4096") {
		t.Errorf("got %s, then %s", first, salt(SHA256, "key", "bob"))
	}
	if first == salt(SHA256, "key", "eve") || first == salt(SHA512, "key", "bob") || first == salt(SHA256, "other", "bob") {
		t.Errorf("%s is not for this user, mechanism and key alone", first)
	}
}

func TestAnUnreadableCredentialLocksItsUserOut(t *testing.T) {
	store := NewStore()
	good := setPassword(store, "alice", "x")[SHA256.Name]
	for _, bad := range []string{
		"", "[password=x]", good + ",more=1", strings.Replace(good, "=4096", "=4095", 1), strings.Replace(good, "stored_key=", "stored_key=AAAA", 1),
		must(SHA512.FromPassword("x", DefaultIterations)).Encode(),
	} {
		must(0, store.Set("alice", map[string]string{SHA256.Name: good}))
		reported := store.Set("alice", map[string]string{SHA256.Name: bad})
		server, _, final := begin(store, "alice", "x")
		if _, _, err := server.Step([]byte(final)); reported == nil || !errors.Is(err, security.ErrUnknownUser) {
			t.Errorf("%q: reported %v, and the login got %v", bad, reported, err)
		}
	}
}

func TestAwaitReturnsOnceTheChangeHasArrived(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := NewStore()
		next := setPassword(NewStore(), "alice", "new")
		for _, step := range []struct{ want, config map[string]string }{{next, next}, {map[string]string{SHA256.Name: ""}, nil}} {
			waiting, returned := context.WithCancel(t.Context())
			go func() {
				defer returned()
				store.Await(t.Context(), "alice", step.want)
			}()
			setPassword(store, "alice", "other")
			if synctest.Wait(); waiting.Err() != nil {
				t.Fatalf("it returned before %v", step.want)
			}
			must(0, store.Set("alice", step.config))
			<-waiting.Done()
		}
	})
}

package conf

import (
	"reflect"
	"strings"
	"testing"
)

func TestAuthorizerSettings(t *testing.T) {
	with := func(class, superUsers string) (*Broker, error) {
		return New(map[string]string{"log.dirs": t.TempDir(), "zookeeper.connect": "localhost:2181", "authorizer.class.name": class, "super.users": superUsers})
	}
	for _, class := range []string{"kafka.security.auth.SimpleAclAuthorizer", "kafka.security.authorizer.AclAuthorizer"} {
		b, err := with(class, "User:admin; User:CN=a,OU=b ;")
		if want := (Authorizer{Enabled: true, SuperUsers: []string{"User:admin", "User:CN=a,OU=b"}}); err != nil || !reflect.DeepEqual(b.Authorizer, want) {
			t.Errorf("%s gave %+v, %v", class, b, err)
		}
	}
	for _, test := range []struct {
		class, superUsers, says string
		stops                   bool
	}{
		{"com.example.AclAuthorizer", "", "would not be enforced", true},
		{"org.apache.kafka.metadata.authorizer.StandardAuthorizer", "", "would not be enforced", true},
		{AuthorizerClasses[0], "User:a;admin", `"admin" has no type`, true},
		{AuthorizerClasses[0], "User:a, User:b", "semicolons", false},
		{"", "User:a", "every client may do everything", false},
	} {
		b, err := with(test.class, test.superUsers)
		var said string
		if err != nil {
			said = err.Error()
		} else {
			for _, notice := range b.Notices {
				said += notice.Text
			}
		}
		if !strings.Contains(said, test.says) || (err != nil) != test.stops {
			t.Errorf("%+v: got error %v, and %q", test, err, said)
		}
	}
}

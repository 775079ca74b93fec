package e2b

import (
	"net/http"
	"testing"

	"harness/mountd/internal/ops"
	"harness/mountd/internal/ops/opstest"
	"harness/mountd/internal/token"
)

func TestAGuestGetsItsOwnCredentialsAndNoneOfOurs(t *testing.T) {
	env := opstest.New(t, ops.Limits{})
	key, secret, err := env.Tokens.CreateE2B("", token.Rights{})
	env.Must(err)
	_, ordinary, err := env.Tokens.Create("", token.Rights{})
	env.Must(err)
	for value, kept := range map[string]bool{secret: false, ordinary: false, key.Grant(accessTo("another")): false, "a.json.web-token": true} {
		for _, name := range []string{accessHeader, "X-API-Key"} {
			header := http.Header{}
			header.Set(name, value)
			withoutSecrets(header, env.Tokens)
			if got := header.Get(name) != ""; got != kept {
				t.Errorf("%s: %s reaches the guest: %t", name, value, got)
			}
		}
	}
}

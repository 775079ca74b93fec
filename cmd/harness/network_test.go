package main

import (
	"strings"
	"testing"

	"harness/mountd/wire"
)

func TestSecretSaysWhatIsLacking(t *testing.T) {
	hosts := []string{"a.test"}
	secrets := []wire.Secret{{Name: "A", Hosts: hosts}, {Name: "B", HasValue: true}, {Name: "C", Hosts: hosts, HasValue: true}}
	for _, c := range []struct {
		name      string
		gaveValue bool
		want      string
	}{{"A", false, "A has no value yet"}, {"B", true, "B has no hosts yet, so it is sent nowhere"}, {"C", false, "C keeps the value that it had"}, {"C", true, ""}} {
		if got, _, _ := strings.Cut(strings.Join(secretNotes(secrets, c.name, c.gaveValue), "\n"), ";"); got != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}

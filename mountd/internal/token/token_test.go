package token

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestTokensOutlastTheStore(t *testing.T) {
	path := filepath.Join(t.TempDir(), "tokens.json")
	store, err := Open(path)
	must(t, err)
	_, kept, err := store.Create("ci", Rights{ReadOnly: true, Sandboxes: []string{"a"}})
	must(t, err)
	doomed, revoked, err := store.Create("", Rights{})
	must(t, err)
	must(t, store.Revoke(doomed.ID))
	if doomed.Life().Err() == nil || store.Revoke(doomed.ID) == nil {
		t.Error("a revoked token lives on")
	}
	text, err := os.ReadFile(path)
	must(t, err)
	if !regexp.MustCompile(`^harness_\w{32}$`).MatchString(kept) || strings.Contains(string(text), kept[8:]) {
		t.Errorf("%s is misshapen, or is stored in %s", kept, text)
	}

	store, err = Open(path)
	must(t, err)
	found := store.Find(kept)
	if found == nil || !found.ReadOnly || !found.Covers("a") || found.Covers("b") {
		t.Fatalf("found %+v", found)
	}
	for _, wrong := range []string{revoked, "", found.Hash, found.ID, kept + " "} {
		if store.Find(wrong) != nil {
			t.Errorf("%q is accepted", wrong)
		}
	}
}

func TestRevokingHoldsWhenSavingFails(t *testing.T) {
	path := filepath.Join(t.TempDir(), "tokens.json")
	store, err := Open(path)
	must(t, err)
	made, secret, err := store.Create("", Rights{})
	must(t, err)
	// No file can be renamed onto a folder.
	must(t, os.Remove(path))
	must(t, os.Mkdir(path, 0o700))
	if store.Revoke(made.ID) == nil || store.Find(secret) != nil {
		t.Error("the failure is hidden, or the token still works")
	}
	must(t, os.Remove(path))
	must(t, store.Revoke(made.ID))
}

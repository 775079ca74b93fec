// Package gittest gives tests a home and repositories of their own, made with
// the real git.
package gittest

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Home makes an empty folder the user's home, with a name and an email for git,
// and returns it.
func Home(t testing.TB) string {
	home, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "GIT_") || name == "XDG_CONFIG_HOME" {
			t.Setenv(name, "")
			os.Unsetenv(name)
		}
	}
	t.Setenv("HOME", home)
	t.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	Sh(t, home, `printf '[user]\nname=Test\nemail=test@example.invalid\n[init]\ndefaultBranch=main\n[protocol "file"]\nallow=always\n' >.gitconfig`)
	return home
}

// Helpers are the shell functions that Sh defines. `repo DIR [OPTION…]` makes a
// repository with one commit of the file f, and `commit FILE TEXT` adds a commit.
const Helpers = `set -e
commit() { echo "$2" >>"$1"; git add -- "$1"; git commit -qm "$2"; }
repo() { git init -q "$@"; (cd "$1"; commit f "one in $1"); }
`

// Sh runs a script in dir, and returns its output without the space around it.
func Sh(t testing.TB, dir, script string) string {
	t.Helper()
	var said strings.Builder
	cmd := exec.Command("sh", "-c", Helpers+script)
	cmd.Dir, cmd.Stderr = dir, &said
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s\n%v: %s%s", script, err, out, &said)
	}
	return strings.TrimSpace(string(out))
}

package buildcontext

import (
	"archive/tar"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func packedNames(t *testing.T, dir, file string) string {
	folder, err := Open(dir, file)
	must(t, err)
	packed := folder.Reader()
	defer packed.Close()
	var names []string
	for entries := tar.NewReader(packed); ; {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return strings.Join(names, " ")
		}
		must(t, err)
		if !strings.HasPrefix(header.Name, packedFolder) {
			names = append(names, header.Name)
		}
	}
}

func TestPackLeavesOutWhatIsIgnored(t *testing.T) {
	dir := t.TempDir()
	for _, name := range strings.Fields("Dockerfile .env a.log src/.env src/b.log src/main deps/x/keep deps/x/drop deps/y/drop") {
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		must(t, os.WriteFile(filepath.Join(dir, name), nil, 0o644))
	}
	must(t, os.Symlink("/etc", filepath.Join(dir, "link")))
	for patterns, want := range map[string]string{
		"\ufeff# note\r\n.*\r\n**/*.log\r\n/deps/ \r\nDockerfile": "link src src/.env src/main",
		"*\n!deps/x/keep": "deps deps/x deps/x/keep",
		"*\n!**/keep":     "deps deps/x deps/x/keep",
		"*\n!src\n**/.*":  "src src/b.log src/main",
	} {
		must(t, os.WriteFile(filepath.Join(dir, IgnoreFile), []byte(patterns), 0o644))
		if got := packedNames(t, dir, ""); got != want {
			t.Errorf("%q left %q, want %q", patterns, got, want)
		}
	}
	outside := filepath.Join(t.TempDir(), "other")
	must(t, os.WriteFile(outside, nil, 0o644))
	must(t, os.WriteFile(outside+IgnoreFile, []byte("*\n!a.log"), 0o644))
	if got := packedNames(t, dir, outside); got != "a.log" {
		t.Errorf("a Dockerfile's own list left %q", got)
	}
}

package livefile

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"testing"
	"testing/iotest"

	"harness/fs/local"
	"harness/fs/ninep"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// served returns a new folder, and the way to it that a guest's files have.
func served(t *testing.T) (dir string, root ninep.Tree) {
	dir = t.TempDir()
	files, err := local.Open(dir)
	must(t, err)
	near, far := net.Pipe()
	go func() { _ = ninep.Serve(far, files, ninep.ServeOptions{}) }()
	client, err := ninep.NewClient(t.Context(), near)
	must(t, err)
	t.Cleanup(func() { _, _ = client.Close(), files.Close() })
	return dir, ninep.Root(func(context.Context) (*ninep.Client, func(), error) { return client, func() {}, nil })
}

func TestOverwriteTellsACutFromTheEnd(t *testing.T) {
	dir, root := served(t)
	for _, size := range []int{0, 1, bufferSize - 1, bufferSize, bufferSize + 1, 2 * bufferSize} {
		for _, end := range []error{io.EOF, io.ErrUnexpectedEOF} {
			old, sent := []byte("old"), bytes.Repeat([]byte("n"), size)
			must(t, os.WriteFile(filepath.Join(dir, "file"), old, 0o600))
			place, err := Find(t.Context(), root, "/file", true)
			must(t, err)
			err = place.Overwrite(t.Context(), io.MultiReader(bytes.NewReader(sent), iotest.ErrReader(end)), place.Attr.UID, place.Attr.GID)
			want, isCut := sent, errors.Is(end, io.ErrUnexpectedEOF)
			if isCut && size < bufferSize {
				want = old
			}
			if got, _ := os.ReadFile(filepath.Join(dir, "file")); !bytes.Equal(got, want) || isCut != (err != nil) {
				t.Errorf("%d bytes and %v left %d bytes and gave %v", size, end, len(got), err)
			}
		}
	}
}

func TestAListingHasLinksThatLeadNowhere(t *testing.T) {
	dir, root := served(t)
	must(t, errors.Join(os.Symlink("loop", dir+"/loop"), os.Symlink("/gone", dir+"/lost"), os.Symlink("/", dir+"/up")))
	entries, err := NewDescriber(t.Context(), root, "user.").List(t.Context(), "/", 100)
	must(t, err)
	got := ""
	for _, entry := range entries {
		got += entry.Path + ">" + entry.Target + " "
	}
	if want := "/loop>loop /lost>/gone /up>/ "; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

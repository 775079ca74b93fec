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

func holdInMemory(content io.Reader, use func(io.Reader) error) error {
	whole, err := io.ReadAll(content)
	if err != nil {
		return err
	}
	return use(bytes.NewReader(whole))
}

// An ending is the end of an upload, with which its client leaves.
type ending struct {
	err   error
	leave func()
}

func (e ending) Read([]byte) (int, error) {
	e.leave()
	return 0, e.err
}

func TestOverwriteLeavesTheOldContentOrTheNew(t *testing.T) {
	dir, root := served(t)
	file, link := filepath.Join(dir, "file"), filepath.Join(dir, "link")
	must(t, errors.Join(os.WriteFile(file, nil, 0o600), os.Link(file, link)))
	for _, size := range []int{0, 1, bufferSize - 1, bufferSize, bufferSize + 1, 2 * bufferSize} {
		for _, end := range []error{io.EOF, io.ErrUnexpectedEOF} {
			want, sent := []byte("old"), bytes.Repeat([]byte("n"), size)
			must(t, os.WriteFile(file, want, 0o600))
			ctx, leave := context.WithCancel(t.Context())
			place, err := Find(ctx, root, "/file", true)
			must(t, err)
			err = place.Overwrite(ctx, io.MultiReader(bytes.NewReader(sent), ending{end, leave}), holdInMemory, place.Attr.UID, place.Attr.GID)
			isWhole := errors.Is(end, io.EOF)
			if isWhole {
				want = sent
			}
			if got, _ := os.ReadFile(link); !bytes.Equal(got, want) || isWhole != (err == nil) {
				t.Errorf("%d bytes and %v left %d bytes and gave %v", size, end, len(got), err)
			}
		}
	}
}

func TestOverwriteHoldsNothingForANewFile(t *testing.T) {
	dir, root := served(t)
	place, err := Find(t.Context(), root, "/a/file", true)
	must(t, err)
	sent := bytes.Repeat([]byte("new"), bufferSize)
	must(t, place.Overwrite(t.Context(), iotest.HalfReader(bytes.NewReader(sent)), nil, 0, 0))
	if got, _ := os.ReadFile(dir + "/a/file"); !bytes.Equal(got, sent) {
		t.Errorf("got %d bytes of %d", len(got), len(sent))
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

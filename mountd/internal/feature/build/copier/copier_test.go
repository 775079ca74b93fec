package copier

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	iofs "io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"

	"harness/fs"
	"harness/fs/local"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// pack makes a tar of entries such as dir/, file=text, link>target and hard^other, each perhaps with :MODE.
func pack(t testing.TB, made time.Time, entries ...string) []byte {
	var packed bytes.Buffer
	w := tar.NewWriter(&packed)
	for _, entry := range entries {
		header, text := tar.Header{Typeflag: tar.TypeDir, Name: entry, Mode: 0o755, ModTime: made, Uid: 7}, ""
		if at := strings.IndexAny(entry, "=>^"); at >= 0 {
			header.Name, header.Linkname = entry[:at], entry[at+1:]
			header.Typeflag = map[byte]byte{'=': tar.TypeReg, '>': tar.TypeSymlink, '^': tar.TypeLink}[entry[at]]
		}
		if header.Typeflag == tar.TypeReg {
			text, header.Linkname, header.Mode, header.Size = header.Linkname, "", 0o644, int64(len(header.Linkname))
		}
		if name, mode, given := strings.Cut(header.Name, ":"); given {
			header.Name = name
			_, _ = fmt.Sscanf(mode, "%o", &header.Mode)
		}
		must(t, w.WriteHeader(&header))
		_, err := io.WriteString(w, text)
		must(t, err)
	}
	must(t, w.Close())
	return packed.Bytes()
}

func spool(t testing.TB) *Spool { return &Spool{Dir: t.TempDir(), Limit: 1 << 20} }

func tree(t *testing.T, entries ...string) fs.Dir {
	archive, err := spool(t).Read(t.Context(), bytes.NewReader(pack(t, time.Unix(1e9, 0), entries...)))
	must(t, err)
	t.Cleanup(func() { must(t, archive.Close()) })
	return archive.Root()
}

// folderWith returns a real folder, as a destination whose files are this user's.
func folderWith(t *testing.T, entries ...string) (string, Destination) {
	dir := t.TempDir()
	root, err := local.Open(dir)
	must(t, err)
	t.Cleanup(func() { must(t, root.Close()) })
	to := Destination{Root: root, Path: "/", Owner: &Owner{uint32(os.Getuid()), uint32(os.Getgid())}}
	must(t, to.Copy(t.Context(), Source{Root: tree(t, entries...), Pattern: "/"}))
	return dir, to
}

// list describes a folder as pack's entries do.
func list(t *testing.T, dir string) string {
	var entries []string
	must(t, filepath.WalkDir(dir, func(name string, entry iofs.DirEntry, err error) error {
		if err != nil || name == dir {
			return err
		}
		var stat syscall.Stat_t
		must(t, syscall.Lstat(name, &stat))
		shown, mode := name[len(dir)+1:], fmt.Sprintf(":%o", stat.Mode&permissions)
		if target, err := os.Readlink(name); err == nil {
			shown += ">" + target
		} else if entry.IsDir() {
			shown += "/" + strings.TrimSuffix(mode, ":755")
		} else {
			text, _ := os.ReadFile(name)
			shown += strings.TrimSuffix(mode, ":644") + "=" + string(text) + strings.Repeat("+", int(stat.Nlink)-1)
		}
		entries = append(entries, shown)
		return nil
	}))
	return strings.Join(entries, " ")
}

func TestCopy(t *testing.T) {
	source := strings.Fields("a.txt=A b.txt:4755=B .hidden=H d/:700 d/e/:750 d/e/f=F d/l>../a.txt d/same^d/e/f up>../../d abs>/a.txt gone>none loop>loop")
	for _, test := range []struct{ from, to, chmod, before, want string }{
		{from: "a.txt", to: "/x/y", want: "x/ x/y=A"},
		{from: "a.txt", to: "/x/", want: "x/ x/a.txt=A"},
		{from: "../../a.txt", to: "/x", before: "x/:700", want: "x/:700 x/a.txt=A"},
		{from: "b.txt", to: "/x", before: "x=old y^x", want: "x:4755=B y=old"},
		{from: "*.txt", to: "/", want: "a.txt=A b.txt:4755=B"},
		{from: "*den", to: "/", want: ".hidden=H"},
		{from: "[d]/*/f", to: "/", want: "f=F"},
		{from: "none*", to: "/x/"},
		{from: "abs", to: "/", want: "abs=A"},
		{from: "d", to: "/x", want: "x/ x/e/:750 x/e/f=F+ x/l>../a.txt x/same=F+"},
		{from: "up/", to: "/", before: "e/ e/kept=K l>e/kept", want: "e/:750 e/f=F+ e/kept=K l>../a.txt same=F+"},
		{from: "d/e", to: "/bin", before: "usr/ bin>/usr/bin", want: "bin>/usr/bin usr/ usr/bin/ usr/bin/f=F"},
		{from: "a.txt", to: "/out", before: "out>../../../x", want: "out>../../../x x=A"},
		{from: "d", to: "/x/", chmod: "711", want: "x/:711 x/e/:711 x/e/f:711=F+ x/l>../a.txt x/same:711=F+"},
		{from: "d", to: "/", chmod: "go=rX,u-w,u+w", want: "e/ e/f=F+ l>../a.txt same=F+"},
		{from: "none", to: "/", want: "no such file"},
		{from: "gone", to: "/", want: "no such file"},
		{from: "loop", to: "/", want: "too many levels"},
		{from: "d", to: "/", before: "l/", want: "a file cannot replace it"},
		{from: "d", to: "/x", before: "x=file", want: "not a directory"},
	} {
		dir, to := folderWith(t, strings.Fields(test.before)...)
		var err error
		to.Path = test.to
		to.Mode, err = ParseMode(test.chmod)
		must(t, err)
		err = to.Copy(t.Context(), Source{Root: tree(t, source...), Pattern: test.from})
		if got := list(t, dir); err == nil && got != test.want || err != nil && (test.want == "" || !strings.Contains(err.Error(), test.want)) {
			t.Errorf("%+v gave %q, %v", test, got, err)
		}
	}
}

func TestLitterIsLeftOutOfFolders(t *testing.T) {
	dir, to := folderWith(t)
	must(t, to.Copy(t.Context(), Source{Root: tree(t, "etc/hosts=H", "tmp/mine=M"), Pattern: "/", Litter: []string{"/etc/", "/etc/hosts", "/tmp/"}}))
	if got := list(t, dir); got != "tmp/ tmp/mine=M" {
		t.Fatal(got)
	}
}

func TestAddUnpacksByContent(t *testing.T) {
	plain := pack(t, time.Now(), "./:700", "kept/new=N", "lib>usr", "usr/", "lib/x=X", "was/")
	for name, wrap := range map[string]func(io.Writer) (io.WriteCloser, error){
		"gzip": func(w io.Writer) (io.WriteCloser, error) { return gzip.NewWriter(w), nil },
		"zstd": func(w io.Writer) (io.WriteCloser, error) { return zstd.NewWriter(w) },
		"xz":   func(w io.Writer) (io.WriteCloser, error) { return xz.NewWriter(w) },
	} {
		var packed bytes.Buffer
		w, err := wrap(&packed)
		must(t, err)
		_, err = w.Write(plain)
		must(t, errors.Join(err, w.Close()))
		dir, to := folderWith(t, "kept/:700", "lib/old=O", "was=file")
		must(t, to.Copy(t.Context(), Source{Root: tree(t, "data="+packed.String(), "not.tar=text"), Pattern: "*", Unpack: spool(t)}))
		if got := list(t, dir); got != "kept/:700 kept/new=N lib>usr not.tar=text usr/ usr/x=X was/" {
			t.Errorf("%s: %s", name, got)
		}
	}
}

func TestADigestCoversAllButTimes(t *testing.T) {
	digest := func(made time.Time, entries string) string {
		archive, err := spool(t).Read(t.Context(), bytes.NewReader(pack(t, made, strings.Fields(entries)...)))
		must(t, err)
		defer archive.Close()
		sum, err := Source{Root: archive.Root(), Pattern: "d"}.Digest(t.Context())
		must(t, err)
		return sum
	}
	seen := map[string]string{}
	for _, entries := range []string{"d/a=1", "d/a=2", "d/a:755=1", "d/b=1", "d/a>1", "d/a>2", "d/a/", "d/a=1 d/b=1", "d/a=1 d/b^d/a", "d/a=11 d/b=", "d=1"} {
		sum := digest(time.Unix(1, 0), entries)
		if other, met := seen[sum]; met {
			t.Errorf("%s has the digest of %s", entries, other)
		}
		if seen[sum] = entries; digest(time.Now(), "other=x "+entries) != sum {
			t.Errorf("the digest of %s depends on times, or on other files", entries)
		}
	}
}

func TestBadArchivesAreRefused(t *testing.T) {
	for want, packed := range map[string][]byte{
		"must not climb":  pack(t, time.Now(), "../x=1"),
		"no earlier file": pack(t, time.Now(), "x^/etc/passwd"),
		"not a directory": pack(t, time.Now(), "x=1", "x/y=2"),
		"holds more than": pack(t, time.Now(), "x="+strings.Repeat("1", 1<<20+1)),
		"not a whole tar": pack(t, time.Now(), "x=12345")[:514],
	} {
		if _, err := spool(t).Read(t.Context(), bytes.NewReader(packed)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add(pack(f, time.Unix(1, 0), "d/", "d/a=1", "l>d", "l/b^d/a"))
	f.Fuzz(func(t *testing.T, packed []byte) {
		archive, err := spool(t).Read(t.Context(), bytes.NewReader(packed))
		if err != nil {
			return
		}
		defer archive.Close()
		if _, err := (Source{Root: archive.Root(), Pattern: "/"}).Digest(t.Context()); err != nil && !errors.Is(err, syscall.ENAMETOOLONG) && !errors.Is(err, syscall.EINVAL) {
			t.Fatal(err)
		}
	})
}

package bucket

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"harness/fs"
	"harness/mountd/rig"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantKind(t testing.TB, err error, kind syscall.Errno, cause string) {
	t.Helper()
	if fs.Errno(err) != kind || !strings.Contains(err.Error(), cause) {
		t.Errorf("got %v (%d), want %q with %q", err, fs.Errno(err), kind, cause)
	}
}

func open(t testing.TB, address string) Bucket {
	t.Helper()
	b, _, err := Open(address)
	must(t, err)
	return b
}

func conform(t *testing.T, b Bucket, writers, rounds int) {
	ctx := t.Context()
	_, _, err := b.Get(ctx, "a/none", 10)
	wantKind(t, err, syscall.ENOENT, "a/none")
	must(t, b.Put(ctx, "a/one", []byte("0123456789")))
	must(t, b.Put(ctx, "ab/other", nil))
	if part, err := b.GetRange(ctx, "a/one", 2, 3); string(part) != "234" {
		t.Errorf("got the range %q, %v", part, err)
	}
	for _, offset := range []int64{8, 20} {
		_, err = b.GetRange(ctx, "a/one", offset, 3)
		wantKind(t, err, syscall.EIO, "cut short")
	}
	_, _, err = b.Get(ctx, "a/one", 9)
	wantKind(t, err, syscall.EIO, "over 9 bytes")
	if sizes, err := b.List(ctx, "a"); !maps.Equal(sizes, map[string]int64{"one": 10}) {
		t.Errorf("listed %v, %v", sizes, err)
	}
	must(t, Probe(ctx, b))

	// No increment is lost, so each Swap was atomic.
	must(t, b.Swap(ctx, "counter", []byte("0"), ""))
	var group sync.WaitGroup
	for range writers {
		group.Go(func() {
			for done := 0; done < rounds; {
				text, version, err := b.Get(ctx, "counter", 100)
				if n, _ := strconv.Atoi(string(text)); err == nil {
					err = b.Swap(ctx, "counter", fmt.Append(nil, n+1), version)
				}
				if err == nil {
					done++
				} else if !errors.Is(err, syscall.ESTALE) {
					t.Error(err)
					return
				}
			}
		})
	}
	group.Wait()
	if text, _, err := b.Get(ctx, "counter", 100); string(text) != fmt.Sprint(writers*rounds) {
		t.Errorf("%d increments made %s, %v", writers*rounds, text, err)
	}
}

func TestFolder(t *testing.T) {
	dir, outside := t.TempDir(), t.TempDir()
	b := open(t, dir)
	conform(t, b, 8, 10)

	must(t, os.WriteFile(filepath.Join(outside, "key"), []byte("private"), 0o600))
	must(t, os.Symlink(outside, filepath.Join(dir, "out")))
	must(t, syscall.Mkfifo(filepath.Join(dir, "fifo"), 0o600))
	if _, _, err := b.Get(t.Context(), "out/key", 100); err == nil || b.Put(t.Context(), "out/key", nil) == nil {
		t.Error("a link led out of the folder")
	}
	_, _, err := b.Get(t.Context(), "fifo", 100)
	wantKind(t, err, syscall.EIO, "not a plain file")
	wantKind(t, open(t, filepath.Join(dir, "unmounted")).Put(t.Context(), "a", nil), syscall.EHOSTUNREACH, "cannot be opened")
}

func TestS3(t *testing.T) {
	rig.S3(t)
	conform(t, open(t, "s3://boxes/a team/ü"), 4, 2)
	_, _, err := open(t, "s3://absent").Get(t.Context(), "format", 100)
	wantKind(t, err, syscall.ENXIO, "no bucket absent")

	// behind leads to the same server, through one that misbehaves.
	server, err := url.Parse(os.Getenv("AWS_ENDPOINT_URL"))
	must(t, err)
	behind := func(handle func(w http.ResponseWriter, r *http.Request, pass http.Handler)) Bucket {
		pass := httputil.NewSingleHostReverseProxy(server)
		front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handle(w, r, pass) }))
		t.Cleanup(front.Close)
		return open(t, "s3://boxes/behind?endpoint="+front.URL)
	}
	for _, condition := range []string{"If-Match", "If-None-Match"} {
		b := behind(func(w http.ResponseWriter, r *http.Request, pass http.Handler) {
			if r.Header.Get(condition) == "" {
				pass.ServeHTTP(w, r)
			}
		})
		wantKind(t, Probe(t.Context(), b), syscall.ENOTSUP, "2 of 2 racing conditional writes")
	}
	full := behind(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		http.Error(w, "<Error><Code>QuotaExceeded</Code></Error>", http.StatusForbidden)
	})
	wantKind(t, full.Put(t.Context(), "a", nil), syscall.ENOSPC, "it is full")

	paged := open(t, "s3://boxes/paged").(*s3Bucket)
	paged.pageSize = 2
	for i := range 5 {
		must(t, paged.Put(t.Context(), fmt.Sprint("many/", i), nil))
	}
	if sizes, err := paged.List(t.Context(), "many"); len(sizes) != 5 {
		t.Errorf("three pages listed %v, %v", sizes, err)
	}

	t.Setenv("AWS_SECRET_ACCESS_KEY", "wrong")
	wantKind(t, open(t, "s3://boxes").Put(t.Context(), "a", nil), syscall.EACCES, "credentials")
	t.Setenv("AWS_ACCESS_KEY_ID", "")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "")
	wantKind(t, open(t, "s3://boxes").Put(t.Context(), "a", nil), syscall.EACCES, "no AWS credentials")
}

func TestAddresses(t *testing.T) {
	for typed, want := range map[string]string{
		"S3://boxes":           "s3://boxes",
		"s3://boxes/a \r\n":    "s3://boxes/a",
		"s3://boxes//a/b/":     "s3://boxes/a/b",
		"/mnt//boxes/":         "/mnt/boxes",
		"file:///mnt/my%20box": "/mnt/my box",
		"s3://boxes?region=r&endpoint=http://127.0.0.1:1": "s3://boxes?endpoint=http://127.0.0.1:1&region=r",
	} {
		if _, plain, err := Open(typed); plain != want {
			t.Errorf("%s is %q, %v; want %s", typed, plain, err, want)
		}
	}
	for _, typed := range []string{"", "boxes", "s3://", "s3://key:hush@boxes", "s3://boxes:9000/a", "s3://boxes/../a", "s3://boxes?secret=hush",
		"s3://boxes?endpoint=127.0.0.1", "s3://boxes?endpoint=http://key:hush@127.0.0.1", "https://key:hush@127.0.0.1/boxes"} {
		if _, _, err := Open(typed); !errors.Is(err, syscall.EINVAL) || strings.Contains(err.Error(), "hush") {
			t.Errorf("%q gave %v", typed, err)
		}
	}
}

func FuzzArchive(f *testing.F) {
	var seed bytes.Buffer
	w := WriteArchive(&seed)
	must(f, errors.Join(w.Put(f.Context(), "packs/a", []byte("content")), w.Close()))
	f.Add(seed.Bytes())
	f.Fuzz(func(t *testing.T, file []byte) {
		r, err := ReadArchive(bytes.NewReader(file), int64(len(file)))
		if err != nil {
			return
		}
		sizes, _ := r.List(t.Context(), "packs")
		for name, size := range sizes {
			if content, _, err := r.Get(t.Context(), "packs/"+name, 1<<20); err == nil && (int64(len(content)) != size || !bytes.Contains(file, content)) {
				t.Errorf("%s is not what the archive holds", name)
			}
		}
	})
}

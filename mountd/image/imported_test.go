package image

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	reference "github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	ocilayout "github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/klauspost/compress/zstd"
)

func filtered(t *testing.T, data []byte, name string, args ...string) []byte {
	cmd := exec.Command(name, args...)
	cmd.Stdin = bytes.NewReader(data)
	out, err := output(t.Context(), cmd)
	check(t, err)
	return out
}

// twoPlatforms lists the wrong one first.
func twoPlatforms(t *testing.T) v1.ImageIndex {
	on := func(arch string, img v1.Image) mutate.IndexAddendum {
		return mutate.IndexAddendum{Add: img, Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: arch}}}
	}
	return mutate.AppendManifests(empty.Index, on("arm64", ociImage(t, "arm64", v1.Config{})), on("amd64", sampleImage(t)))
}

func layoutOf(t *testing.T, images ...v1.Image) string {
	dir, err := ocilayout.Write(t.TempDir(), empty.Index)
	check(t, err)
	for _, img := range images {
		check(t, dir.AppendImage(img))
	}
	return string(dir)
}

func TestContainerImagesInFilesNeedNoRoot(t *testing.T) {
	if os.Geteuid() == 0 {
		rerunAsNobody(t)
		return
	}
	var saved bytes.Buffer
	check(t, tarball.Write(reference.MustParseReference("sample:1"), sampleImage(t), &saved))
	nested := layoutOf(t)
	check(t, ocilayout.Path(nested).AppendIndex(twoPlatforms(t)))
	c := Cache{Dir: t.TempDir()}
	for kind, name := range map[string]string{
		"docker save":         tempFile(t, saved.Bytes()),
		"gzipped docker save": tempFile(t, filtered(t, saved.Bytes(), "gzip")),
		"OCI layout":          layoutOf(t, sampleImage(t)),
		"OCI archive":         tempFile(t, filtered(t, nil, "tar", "-cC", nested, ".")),
	} {
		t.Run(kind, func(t *testing.T) { wantSample(t, c, name) })
	}
}

func TestRootFilesystemTarballs(t *testing.T) {
	plain := tarBytes(t,
		regular("/absolute", "a"), regular("two\nlines\" \nrm /absolute", "b"), regular("<2>", "c"), regular("\xff\r", "d"),
		regular(".wh.absolute", "e"), regular("manifest.json", "{}"), regular("lost+found", ""),
		member{Header: tar.Header{Typeflag: tar.TypeFifo, Name: "pipe"}}, member{Header: tar.Header{Typeflag: tar.TypeChar, Name: "null"}},
	)
	encoder, err := zstd.NewWriter(nil)
	check(t, err)
	c := Cache{Dir: t.TempDir()}
	for _, data := range [][]byte{plain, filtered(t, plain, "gzip"), filtered(t, plain, "xz"), encoder.EncodeAll(plain, nil)} {
		wantContents(t, smallestDisk(t, c, tempFile(t, data)), map[string]string{
			"/absolute": "a", "/two\nlines\" \nrm /": "", "/two\nlines\" \nrm /absolute": "b", "/<2>": "c", "/\xff\r": "d",
			"/.wh.absolute": "e", "/manifest.json": "{}", "/pipe": "|",
		})
	}
}

func TestFolderIsReadAgainOnlyWhenItChanges(t *testing.T) {
	dir, outside := t.TempDir(), tempFile(t, []byte("private"))
	check(t, os.WriteFile(dir+"/file", []byte("one"), 0o600))
	check(t, os.Chmod(dir+"/file", os.ModeSetuid|0o750))
	check(t, os.Link(dir+"/file", dir+"/same"))
	check(t, os.Symlink(outside, dir+"/link"))
	var progress strings.Builder
	c := Cache{Dir: t.TempDir(), Progress: &progress}
	disk := smallestDisk(t, c, dir)
	wantContents(t, disk, map[string]string{"/file": "one", "/same": "one", "/link": "-> " + outside})
	wantInodes(t, disk, map[string]string{"/same": "regular 4750 0:0"})

	progress.Reset()
	first, err := c.Image(t.Context(), dir+"/")
	if check(t, err); progress.Len() > 0 {
		t.Errorf("an unchanged folder was read again:\n%s", &progress)
	}
	check(t, os.WriteFile(dir+"/file", []byte("three"), 0o600))
	wantContents(t, smallestDisk(t, c, dir), map[string]string{"/file": "three", "/same": "three", "/link": "-> " + outside})
	wantError(t, c.WriteDisk(t.Context(), first, first.MinDisk, disk), syscall.ESTALE)
}

func TestFolderOfManyFiles(t *testing.T) {
	var members []member
	for i := range inodesPerGroup + 100 {
		members = append(members, regular(fmt.Sprintf("%d/%d", i%10, i), ""))
	}
	wantInodes(t, diskOf(t, members...), map[string]string{"/1/8201": "regular 644 0:0"})
}

func TestLinksLeadNowhereOutsideTheImage(t *testing.T) {
	outside := t.TempDir()
	check(t, os.WriteFile(outside+"/mine", []byte("private"), 0o600))
	c := Cache{Dir: t.TempDir()}
	name := layoutOf(t, ociImage(t, "amd64", v1.Config{},
		[]member{symlink("up", "../../../../../../../../.."), symlink("over", outside+"/mine"), symlink("out", outside)},
		[]member{regular("up/new", "a"), regular("over", "b"), regular("out/.wh.mine", "")},
	))
	wantContents(t, smallestDisk(t, c, name), map[string]string{"/up": "-> ../../../../../../../../..", "/new": "a", "/over": "b", "/out": "-> " + outside})

	for _, members := range [][]member{
		{regular("../../../../../../../.."+outside+"/new", "")},
		{hardLink("theirs", outside+"/mine")},
		{hardLink("theirs", "../../../../../../../.."+outside+"/mine")},
		{symlink("out", outside), hardLink("theirs", "out/mine")},
		{regular("manifest.json", `[{"Config":"`+outside+`/mine"}]`)},
		{regular("manifest.json", `[{"Config":"c"}]`), symlink("c", outside+"/mine")},
	} {
		_, err := c.Image(t.Context(), tempFile(t, tarBytes(t, members...)))
		wantError(t, err, syscall.EINVAL)
	}

	// A layout's blob that is a link is not followed, even to the right bytes.
	name = layoutOf(t, sampleImage(t))
	blobs, err := filepath.Glob(name + "/blobs/sha256/*")
	check(t, err)
	moved := filepath.Join(t.TempDir(), "blob")
	check(t, os.Rename(blobs[0], moved))
	check(t, os.Symlink(moved, blobs[0]))
	_, err = c.Image(t.Context(), name)
	wantError(t, err, syscall.EINVAL, "not a file in it")
	wantFiles(t, outside, "mine")
	if text, _ := os.ReadFile(outside + "/mine"); string(text) != "private" {
		t.Errorf("the host's file now holds %q", text)
	}
}

func TestUnusableImagesSayWhy(t *testing.T) {
	var huge bytes.Buffer
	check(t, tar.NewWriter(&huge).WriteHeader(&tar.Header{Name: "huge", Size: maxImageBytes + 1}))

	tampered := layoutOf(t, sampleImage(t))
	manifest, err := sampleImage(t).Manifest()
	check(t, err)
	var other bytes.Buffer
	w := gzip.NewWriter(&other)
	_, err = w.Write(tarBytes(t, regular("planted", "")))
	check(t, err)
	check(t, w.Close())
	check(t, os.WriteFile(tampered+"/blobs/sha256/"+manifest.Layers[1].Digest.Hex, other.Bytes(), 0o600))

	c := Cache{Dir: t.TempDir()}
	for _, bad := range []struct {
		name string
		kind syscall.Errno
		word string
	}{
		{"debain", syscall.ENOENT, "debian, dev, code-interpreter-v1, debian12, busybox"},
		{"", syscall.ENOENT, "ubuntu:24.04"},
		{"./rootfs", syscall.ENOENT, "absolute"},
		{"out/rootfs.tar.gz", syscall.ENOENT, "absolute"},
		{t.TempDir() + "/absent", syscall.ENOENT, "absent"},
		{os.DevNull, syscall.EINVAL, "neither"},
		{tempFile(t, nil), syscall.EINVAL, "empty"},
		{tempFile(t, []byte("some text")), syscall.EINVAL, "not a tar archive"},
		{tempFile(t, tarBytes(t, regular("cut", strings.Repeat("x", 9000)))[:4000]), syscall.EINVAL, "cut short"},
		{tempFile(t, huge.Bytes()), syscall.EFBIG, "32 GiB"},
		{tempFile(t, tarBytes(t, regular(strings.Repeat("d/", maxDepth)+"f", ""))), syscall.EFBIG, "deep"},
		{tempFile(t, tarBytes(t, symlink("a", "a"), regular("a/b", ""))), syscall.ELOOP, "circle"},
		{layoutOf(t, ociImage(t, "arm64", v1.Config{})), syscall.ENOEXEC, "arm64"},
		{layoutOf(t, sampleImage(t), ociImage(t, "amd64", v1.Config{})), syscall.EINVAL, "several"},
		{tampered, syscall.EIO, "digest"},
	} {
		_, err := c.Image(t.Context(), bad.name)
		wantError(t, err, bad.kind, bad.word)
	}
	if list, err := c.List(); err != nil || len(list) > 0 {
		t.Errorf("the cache lists %v, %v", list, err)
	}
}

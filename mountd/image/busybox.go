package image

import (
	"archive/tar"
	"context"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"
)

// writeBusybox makes a root filesystem of one static program.
func writeBusybox(ctx context.Context, b *build, w io.Writer) error {
	debian, err := openArchive(ctx, b)
	if err != nil {
		return err
	}
	b.step("downloading busybox-static")
	deb, err := debian.download(ctx, "busybox-static")
	if err != nil {
		return err
	}
	var busybox []byte
	var built time.Time
	err = readDeb(ctx, deb, func(header *tar.Header, r io.Reader) (err error) {
		if strings.HasSuffix(header.Name, "/bin/busybox") {
			built = header.ModTime
			busybox, err = io.ReadAll(r)
		}
		return err
	})
	if err != nil {
		return err
	}
	applets, err := listApplets(ctx, busybox, b.scratch)
	if err != nil {
		return err
	}
	archive := tar.NewWriter(w)
	for _, m := range busyboxMembers(busybox, applets) {
		m.ModTime, m.Size = built, int64(len(m.content))
		if err := archive.WriteHeader(&m.Header); err != nil {
			return err
		}
		if _, err := io.WriteString(archive, m.content); err != nil {
			return err
		}
	}
	return archive.Close()
}

// listApplets returns paths such as usr/bin/awk.
func listApplets(ctx context.Context, busybox []byte, scratch string) ([]string, error) {
	program := filepath.Join(scratch, "busybox")
	if err := os.WriteFile(program, busybox, 0o700); err != nil {
		return nil, err
	}
	list, err := output(ctx, command(ctx, program, "--list-full"))
	return strings.Fields(string(list)), err
}

type member struct {
	tar.Header
	content string
}

func busyboxMembers(busybox []byte, applets []string) []member {
	var members []member
	add := func(kind byte, mode int64, name, content string) {
		members = append(members, member{tar.Header{Typeflag: kind, Mode: mode, Name: name}, content})
	}
	for _, dir := range strings.Fields(". bin dev etc home mnt proc run sbin sys usr usr/bin usr/sbin usr/local usr/local/bin var var/log") {
		add(tar.TypeDir, 0o755, dir, "")
	}
	add(tar.TypeDir, 0o700, "root", "")
	add(tar.TypeDir, 0o1777, "tmp", "")
	add(tar.TypeDir, 0o1777, "var/tmp", "")
	add(tar.TypeReg, 0o755, "bin/busybox", string(busybox))
	add(tar.TypeReg, 0o644, "etc/passwd", "root:x:0:0:root:/root:/bin/sh\nnobody:x:65534:65534:nobody:/:/bin/false\n")
	add(tar.TypeReg, 0o644, "etc/group", "root:x:0:\ntty:x:5:\nnogroup:x:65534:\n")
	add(tar.TypeReg, 0o644, "etc/hosts", hosts)
	for _, applet := range applets {
		if path.Dir(applet) != "." && path.Base(applet) != "busybox" {
			members = append(members, member{Header: tar.Header{Typeflag: tar.TypeSymlink, Mode: 0o777, Name: applet, Linkname: "/bin/busybox"}})
		}
	}
	return members
}

const hosts = "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n"

package image

import (
	"archive/tar"
	"context"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"
)

// writeBusybox makes a root filesystem of one static program.
func writeBusybox(ctx context.Context, b *build, w io.Writer) error {
	debian, err := openArchive(ctx, b, currentRelease())
	if err != nil {
		return err
	}
	b.step("downloading busybox-static")
	deb, err := debian.download(ctx, "busybox-static")
	if err != nil {
		return err
	}
	if err := extractDeb(ctx, deb, b.scratch); err != nil {
		return err
	}
	program := filepath.Join(b.scratch, "usr/bin/busybox")
	busybox, err := os.ReadFile(program)
	if err != nil {
		return err
	}
	info, err := os.Stat(program)
	if err != nil {
		return err
	}
	applets, err := output(ctx, command(ctx, program, "--list-full"))
	if err != nil {
		return err
	}
	archive := tar.NewWriter(w)
	for _, m := range busyboxMembers(busybox, strings.Fields(string(applets))) {
		m.ModTime, m.Size = info.ModTime(), int64(len(m.content))
		if err := archive.WriteHeader(&m.Header); err != nil {
			return err
		}
		if _, err := io.WriteString(archive, m.content); err != nil {
			return err
		}
	}
	return archive.Close()
}

type member struct {
	tar.Header
	content string
}

// busyboxMembers lists the archive. An applet is a path such as usr/bin/awk.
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

package sshd_test

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"
)

func TestSCP(t *testing.T) {
	for name, flag := range map[string]string{"sftp": "-s", "legacy": "-O"} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			data, then := noise(3<<20+5), time.Unix(1e9, 0)
			check(os.MkdirAll(r.client+"/tree/many", 0o755))
			check(os.WriteFile(r.client+"/tree/tool", data, 0o750))
			check(os.Chtimes(r.client+"/tree/tool", then, then))
			for i := range 250 {
				check(os.WriteFile(fmt.Sprint(r.client, "/tree/many/", i), nil, 0o644))
			}
			r.succeed("", "scp", flag, "-rp", "tree", "guest:copy")
			r.succeed("", "scp", flag, "-rp", "guest:copy", "back")
			info := must(os.Stat(r.client + "/back/tool"))
			if !bytes.Equal(must(os.ReadFile(r.client+"/back/tool")), data) || info.Mode() != 0o750 || !info.ModTime().Equal(then) {
				t.Errorf("the file came back changed, with %v and %v", info.Mode(), info.ModTime())
			}
			if count := len(must(os.ReadDir(r.client + "/back/many"))); count != 250 {
				t.Errorf("%d files came back", count)
			}
			r.fail("No such file", "", "scp", flag, "guest:missing", ".")
		})
	}
}

func TestSFTP(t *testing.T) {
	r := newRig(t)
	data := noise(1 << 20)
	check(os.WriteFile(r.client+"/file", data, 0o700))
	check(os.WriteFile(r.guest+"/root/partial", data[:1000], 0o644))
	out := r.succeed(`pwd
mkdir dir
put file dir/a
rename dir/a dir/b
ln dir/b hard
ln -s dir soft
put file soft/c
chmod 640 soft/c
reput file partial
mkdir gone
rmdir gone
rm hard
ls -l dir
df
cd soft
pwd
`, "sftp", "-b", "-", "guest")
	for _, want := range []string{"directory: /root\n", "directory: /root/dir\n", "-rwx------", "-rw-r-----", "1048576", "Avail"} {
		if !strings.Contains(out, want) {
			t.Errorf("no %q in:\n%s", want, out)
		}
	}
	for _, name := range []string{"dir/b", "dir/c", "partial"} {
		if !bytes.Equal(must(os.ReadFile(r.guest+"/root/"+name)), data) {
			t.Errorf("%s differs", name)
		}
	}
	if entries := must(os.ReadDir(r.guest + "/root")); len(entries) != 3 || must(os.Readlink(r.guest+"/root/soft")) != "dir" {
		t.Errorf("left: %v", entries)
	}
	r.fail("Failure", "rmdir dir\n", "sftp", "-b", "-", "guest")
}

func TestLinksStayInTheTree(t *testing.T) {
	r := newRig(t)
	outside := t.TempDir()
	check(os.WriteFile(outside+"/private", []byte("host"), 0o644))
	check(os.WriteFile(r.guest+"/inside", []byte("guest"), 0o644))
	for name, target := range map[string]string{
		"absolute": "/inside", "climbing": "../../../../../inside", "out": outside, "loop": "loop", "dangling": "/made",
	} {
		check(os.Symlink(target, r.guest+"/root/"+name))
	}
	for _, name := range []string{"absolute", "climbing", "../../../inside"} {
		r.succeed("", "scp", "-s", "guest:"+name, "got")
		if got := string(must(os.ReadFile(r.client + "/got"))); got != "guest" {
			t.Errorf("%s gave %q", name, got)
		}
	}
	r.fail("No such file", "", "scp", "-s", "guest:out/private", "got")
	r.fail("No such file", "", "scp", "-s", "got", "guest:out/new")
	r.fail("Failure", "", "scp", "-s", "guest:loop", "got")
	r.succeed("", "scp", "-s", "got", "guest:dangling")
	if got := string(must(os.ReadFile(r.guest + "/made"))); got != "guest" || len(must(os.ReadDir(outside))) != 1 {
		t.Errorf("writing through a link gave %q", got)
	}
}

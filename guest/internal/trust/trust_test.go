package trust

import (
	"bytes"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"software.sslmate.com/src/go-pkcs12"
)

const systemBundle = "etc/ssl/certs/ca-certificates.crt"

// A rig is a folder that plays a guest's disk.
type rig struct {
	*Stores
	t          *testing.T
	root, run  string
	ca, public *authority
	frozen     bool
}

func newRig(t *testing.T) *rig {
	r := &rig{t: t, root: must(filepath.EvalSymlinks(t.TempDir())), run: t.TempDir(), ca: newAuthority("ours"), public: newAuthority("public")}
	r.write(systemBundle, r.public.pem)
	r.write("etc/profile.d/other.sh", nil)
	r.write("usr/local/share/other", nil)
	r.write("usr/local/lib/python3.13/site-packages/certifi/cacert.pem", r.public.pem)
	r.write("etc/ssl/certs/java/cacerts", jksOf(password, r.public))
	r.write("opt/jdk/lib/security/cacerts", pkcs12Of(pkcs12.Passwordless, "", r.public))
	check(os.Symlink("/"+systemBundle, r.root+"/etc/ssl/cert.pem"))
	r.boot()
	return r
}

func (r *rig) boot() {
	r.run = r.t.TempDir()
	r.Stores = must(Open(r.root, r.run, "/fallback", func() bool { return r.frozen }))
}

func (r *rig) freeze(frozen bool) {
	r.frozen = frozen
	check(r.Settle())
}

// write replaces a file, as a package manager does.
func (r *rig) write(name string, data []byte) {
	name = filepath.Join(r.root, name)
	check(os.MkdirAll(filepath.Dir(name), 0o755))
	check(os.WriteFile(name+".new", data, 0o644))
	check(os.Rename(name+".new", name))
}

func (r *rig) read(name string) []byte { return must(os.ReadFile(filepath.Join(r.root, name))) }

// files describes everything on the disk.
func (r *rig) files() map[string]string {
	files := map[string]string{}
	check(filepath.WalkDir(r.root, func(name string, entry fs.DirEntry, _ error) error {
		info := must(entry.Info())
		target, _ := os.Readlink(name)
		var data []byte
		if info.Mode().IsRegular() {
			data = must(os.ReadFile(name))
		}
		files[strings.TrimPrefix(name, r.root+"/")] = fmt.Sprint(info.Mode(), info.ModTime(), target, string(data))
		return nil
	}))
	return files
}

func (r *rig) wantHolders(ca *authority, want ...string) {
	r.t.Helper()
	var got []string
	for name, text := range r.files() {
		if strings.Contains(text, string(ca.mark())) || strings.Contains(text, string(ca.der)) {
			got = append(got, name)
		}
	}
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		r.t.Errorf("%s is in %q, want %q", ca.name, got, want)
	}
}

func (r *rig) wantFiles(want map[string]string) {
	r.t.Helper()
	got := r.files()
	for _, name := range slices.Concat(slices.Collect(maps.Keys(got)), slices.Collect(maps.Keys(want))) {
		if got[name] != want[name] {
			r.t.Errorf("%s is %.60q, want %.60q", name, got[name], want[name])
		}
	}
}

func usualHolders(more ...string) []string {
	return append(more, systemBundle, recordName[1:], anchor[1:], "etc/ssl/certs/java/cacerts", "opt/jdk/lib/security/cacerts",
		"usr/local/lib/python3.13/site-packages/certifi/cacert.pem")
}

func TestEveryWayOutLeavesTheDiskAsItWas(t *testing.T) {
	for name, leave := range map[string]func(*rig){
		"a freeze": func(r *rig) { r.freeze(true) },
		"removal":  func(r *rig) { check(r.Set(nil)) },
		"a crash":  (*rig).boot,
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			before := r.files()
			check(r.Set(r.ca.pem))
			r.wantHolders(r.ca, usualHolders()...)
			if data, _, err := r.disk.read(hashedNames(r.ca)[0]); err != nil || !bytes.Equal(data, r.ca.pem) {
				t.Errorf("the hashed folder gives %q, %v", data, err)
			}
			leave(r)
			r.wantFiles(before)
		})
	}
}

func TestAFrozenDiskIsNotWritten(t *testing.T) {
	r := newRig(t)
	before := r.files()
	r.freeze(true)
	check(r.Set(r.ca.pem))
	must(r.Prepare(nil))
	r.wantFiles(before)
	r.freeze(false)
	r.wantHolders(r.ca, usualHolders()...)
}

func TestAnotherHostsAuthorityTakesThePlace(t *testing.T) {
	r, next := newRig(t), newAuthority("next")
	check(r.Set(r.ca.pem))
	check(r.Set(next.pem))
	r.wantHolders(r.ca)
	r.wantHolders(next, usualHolders()...)
	if alone := must(os.ReadFile(r.run + "/" + aloneName)); !bytes.Equal(alone, next.pem) {
		t.Errorf("Node is given %q", alone)
	}
}

func TestTheUsersChangesStay(t *testing.T) {
	r, own := newRig(t), newAuthority("own")
	check(r.Set(r.ca.pem))
	r.write(anchors+"/own.crt", own.pem)
	r.write(systemBundle, slices.Concat(r.public.pem, r.ca.pem, own.pem))
	r.write("usr/lib/jvm/later/lib/security/cacerts", jksOf(password, r.ca, own))
	r.freeze(true)
	r.wantHolders(r.ca)
	r.wantHolders(own, anchors[1:]+"/own.crt", systemBundle, "usr/lib/jvm/later/lib/security/cacerts")
	if got := r.read(systemBundle); !bytes.Equal(got, slices.Concat(r.public.pem, own.pem)) {
		t.Errorf("the bundle is %s", got)
	}
}

func TestAJobFindsNewStoresReady(t *testing.T) {
	r := newRig(t)
	check(r.Set(r.ca.pem))
	r.write(systemBundle, r.public.pem)
	for _, home := range []string{"srv/jdk", "workspace/jdk"} {
		r.write(home+"/release", nil)
		r.write(home+"/lib/security/cacerts", jksOf(password))
	}
	must(r.Prepare([]string{"PATH=/usr/bin:/srv/jdk/bin", "JAVA_HOME=/workspace/jdk"}))
	r.wantHolders(r.ca, usualHolders("srv/jdk/lib/security/cacerts")...)
	r.boot()
	r.wantHolders(r.ca)
}

func TestNoLinkLeadsIntoTheWorkspace(t *testing.T) {
	r := newRig(t)
	r.write("workspace/venv/lib/python3.13/site-packages/certifi/cacert.pem", r.public.pem)
	check(os.Symlink("/workspace/venv", r.root+"/opt/venv"))
	check(r.Set(r.ca.pem))
	r.wantHolders(r.ca, usualHolders()...)
}

func TestVariablesAddToWhatTheyNamed(t *testing.T) {
	r, own := newRig(t), newAuthority("own")
	if env := must(r.Prepare([]string{"A=b"})); len(env) != 1 {
		t.Errorf("with no authority a job has %q", env)
	}
	check(r.Set(r.ca.pem))
	r.write("srv/own.pem", own.pem)
	env := must(r.Prepare([]string{"NODE_EXTRA_CA_CERTS=/srv/own.pem", "REQUESTS_CA_BUNDLE=/srv/own.pem", "GIT_SSL_CAINFO=/missing"}))
	for _, ours := range [][]byte{r.ca.pem, nil} {
		for name, theirs := range map[string]*authority{"NODE_EXTRA_CA_CERTS": own, "PIP_CERT": own, "SSL_CERT_FILE": r.public} {
			if got := must(os.ReadFile(lookUp(env, name))); !bytes.Equal(got, slices.Concat(theirs.pem, ours)) {
				t.Errorf("%s names %s", name, got)
			}
		}
		check(r.Set(nil))
	}
	if got := lookUp(env, "GIT_SSL_CAINFO"); got != "/missing" || !bytes.Equal(r.read("srv/own.pem"), own.pem) {
		t.Errorf("GIT_SSL_CAINFO is %s, and the user's file has %s", got, r.read("srv/own.pem"))
	}
}

func TestAGuestWithNoBundleGetsTheHosts(t *testing.T) {
	r := newRig(t)
	check(os.RemoveAll(r.root + "/etc/ssl"))
	check(r.Set(r.ca.pem))
	if target := must(os.Readlink(lookUp(must(r.Prepare(nil)), "SSL_CERT_FILE"))); target != "/fallback" {
		t.Errorf("the bundle is %s", target)
	}
}

package tree_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"harness/fs"
	"harness/mountd/internal/ops"
	"harness/mountd/internal/ops/opstest"
	"harness/mountd/internal/view/tree"
)

// A place is a folder of the tree, used with no mount.
type place struct {
	fs.Dir
	t   *testing.T
	env *opstest.Env
}

func newRoot(t *testing.T) place {
	env := opstest.New(t, ops.Limits{})
	env.Create("box")
	return place{tree.New(env.Host, env.Features.Agents, env.Ops.As(ops.Owner()), nil), t, env}
}

func (p place) node(name string) fs.Node {
	p.t.Helper()
	node, _, err := p.Lookup(p.t.Context(), name)
	p.env.Must(err)
	return node
}

func (p place) enter(name string) place { return place{p.node(name).(fs.Dir), p.t, p.env} }

func (p place) mkdir(name string) error {
	_, err := p.Dir.(fs.Maker).Make(p.t.Context(), name, fs.Spec{Mode: syscall.S_IFDIR})
	return err
}

func (p place) create(name, text string) fs.Handle {
	_, handle, err := p.Dir.(fs.Creator).Create(p.t.Context(), name, syscall.O_WRONLY, 0o644)
	p.env.Must(err)
	_, err = handle.(fs.Writer).Write(p.t.Context(), []byte(text), 0)
	p.env.Must(err)
	return handle
}

func (p place) write(name, text string) { p.env.Must(p.create(name, text).Close()) }

func (p place) rename(from, to string) {
	p.env.Must(p.Dir.(fs.Renamer).Rename(p.t.Context(), from, p.Dir, to))
}

func (p place) read(name string) string {
	handle, err := p.node(name).(fs.File).Open(p.t.Context(), syscall.O_RDONLY)
	p.env.Must(err)
	defer handle.Close()
	text := make([]byte, 64<<10)
	n, err := handle.Read(p.t.Context(), text, 0)
	p.env.Must(err)
	return string(text[:n])
}

// errSays wants an empty err if there are no parts.
func (p place) errSays(parts ...string) {
	p.t.Helper()
	said := p.read("err")
	if len(parts) == 0 && said != "" {
		p.t.Errorf("err says %q", said)
	}
	for _, part := range parts {
		if !strings.Contains(said, part) {
			p.t.Errorf("err says %q, and not %q", said, part)
		}
	}
}

func TestAStrayFileIsReportedInEveryFolderWithACtl(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		root := newRoot(t)
		box := root.enter("box")
		root.env.Must(errors.Join(box.enter("jobs").mkdir("j"), box.enter("agents").mkdir("a")))
		for _, dir := range []place{root, box, box.enter("jobs").enter("j"), box.enter("agents").enter("a")} {
			dir.errSays()
			dir.write("x.tmp", "text")
			dir.rename("x.tmp", "main.py") // as a tool does that writes every file so
			dir.errSays(`"main.py" is not in a guest`, "fs/")
			root.env.Must(dir.Dir.(fs.Remover).Remove(t.Context(), "main.py", false))
			dir.errSays()
		}
	})
}

func TestAStrayIsReportedPastSuccessesAndItsEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		box := newRoot(t).enter("box")
		command := func(line string) {
			box.write("tmp", line)
			box.rename("tmp", "ctl")
		}
		box.write("note", "text")
		command("branch a")
		box.errSays(`"note" is not in a guest`)
		command("checkout nope")
		time.Sleep(11 * time.Minute)
		box.errSays(`"checkout nope"`, `"note" was not in a guest, and is now`)
		command("branch b")
		box.errSays()
		for i := range 30 {
			box.write(fmt.Sprint(i), "")
		}
		box.errSays("and so for 20 more")
	})
}

func TestWhatEditorsDoIsNoStray(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		box := newRoot(t).enter("box")
		slow := box.create("slow.tmp", "branch a\n")
		for _, name := range []string{"ctl~", "#exec#", ".ctl.swp"} {
			box.write(name, "kept")
		}
		time.Sleep(time.Minute)
		box.errSays()
		box.env.Must(slow.Close())
		// Another client reads err between the close and the rename.
		time.AfterFunc(100*time.Millisecond, func() { box.rename("slow.tmp", "ctl") })
		box.errSays()
		box.enter("branches").node("a")
		box.write("note~", "the backup of no file here")
		box.errSays(`"note~"`)
	})
}

func TestALaterJobGetsNoStrayOfItsNamesake(t *testing.T) {
	root := newRoot(t)
	jobs := root.enter("box").enter("jobs")
	root.env.Must(jobs.mkdir("j"))
	jobs.enter("j").write("command", "make")
	root.env.Must(errors.Join(jobs.Dir.(fs.Remover).Remove(t.Context(), "j", true), jobs.mkdir("j")))
	jobs.enter("j").errSays()
}

func TestTheReadmeNamesEveryFileOfASandbox(t *testing.T) {
	box := newRoot(t).enter("box")
	readme := box.read("README")
	entries, err := box.List(t.Context())
	box.env.Must(err)
	words := strings.FieldsFunc(readme+" README", func(r rune) bool { return strings.ContainsRune(" \n/,.;", r) })
	for _, entry := range entries {
		if !slices.Contains(words, entry.Name) {
			t.Errorf("readme/sandbox.txt does not name %s", entry.Name)
		}
	}
	if len(readme) > 3<<10 {
		t.Errorf("it has %d bytes, which is much for a model's context", len(readme))
	}
}

func TestASandboxNamedReadmeComesBeforeTheFile(t *testing.T) {
	root := newRoot(t)
	root.env.Create("README")
	entries, err := root.List(t.Context())
	root.env.Must(err)
	entries = slices.DeleteFunc(entries, func(entry fs.Entry) bool { return entry.Name != "README" })
	if len(entries) != 1 || entries[0].Type != syscall.S_IFDIR || root.enter("README").read("status") != "ready\n" {
		t.Errorf("the root lists %+v", entries)
	}
}

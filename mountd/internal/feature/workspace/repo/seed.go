package repo

import (
	"archive/tar"
	"cmp"
	"context"
	"fmt"
	iofs "io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"harness/mountd/internal/hostgit"
)

// seedFile, in the guest's git folder, lists the refs as they were given, each
// as "ID NAME". What they reach is not the guest's work.
const seedFile = "harness-seed"

// Seed gives the guest a repository for each of the project's, once the working
// files are there. It leaves alone one that the guest has, but replaces a .git
// file that leads nowhere. The notes are sentences for the user.
//
// The host builds each git folder from nothing, so the guest gets only what is
// named here, and needs no git.
func Seed(ctx context.Context, guest Guest, p Project) (notes []string, err error) {
	pairs, err := p.pairs(ctx)
	if len(pairs) == 0 {
		return nil, err
	}
	x, err := openExchange(ctx, guest)
	if err != nil {
		return nil, err
	}
	defer x.close(ctx)
	var seeded []string
	for _, r := range pairs {
		s := &seed{pair: r, omitted: newPathSet(p.Omitted), files: map[string]string{}}
		done, err := s.plant(ctx, x, p.Scratch)
		if err != nil {
			return nil, fmt.Errorf("giving the guest a repository for %s: %w", r.Top, err)
		}
		if done {
			seeded, notes = append(seeded, r.dir), append(notes, s.notes...)
		}
	}
	if hasShell, err := x.has(ctx, "bin/sh"); !hasShell || len(seeded) == 0 {
		return notes, err
	}
	return notes, x.run(ctx, "git update-index", []string{"refresh"}, seeded)
}

// A seed is one git folder in the making.
type seed struct {
	pair
	omitted  pathSet
	settings hostgit.Settings
	draft    draft
	files    map[string]string // to be written into the draft
	roots    []string          // the guest gets these objects, and all that they reach
	folders  []string          // of submodules, which git misses even if they are empty
	notes    []string
}

func (s *seed) note(format string, args ...any) {
	s.notes = append(s.notes, fmt.Sprintf(format, args...))
}

func (s *seed) plant(ctx context.Context, x exchange, scratch string) (done bool, err error) {
	if vacant, err := x.vacate(ctx, s.guestDir()); !vacant {
		return false, err
	}
	if s.settings, err = s.Settings(ctx); err != nil {
		return false, err
	}
	if s.draft, err = newDraft(scratch, s.Format); err != nil {
		return false, err
	}
	defer s.draft.remove()
	history := s.addHistory
	if s.prefix != "" {
		history = s.addSnapshot
	}
	for _, step := range []func(context.Context) error{history, s.addIndex, s.addObjects, s.addRules, s.addSettings} {
		if err := step(ctx); err != nil {
			return false, err
		}
	}
	if err := s.draft.write(s.files); err != nil {
		return false, err
	}
	return true, x.unpack(ctx, s.pack)
}

// vacate reports whether the guest's dir lacks a repository, and clears the way for one.
func (x exchange) vacate(ctx context.Context, dir string) (bool, error) {
	gitDir := dir + "/.git"
	_, attr, err := x.lookup(ctx, gitDir)
	if err != nil && !isMissing(err) {
		return false, err
	}
	isFile := err == nil && attr.Type() == syscall.S_IFREG
	if isFile {
		var content strings.Builder
		if err := x.copyOut(ctx, &content, gitDir, syscall.PathMax); err != nil {
			return false, err
		}
		gitDir = gitFileTarget(dir, content.String())
	}
	if working, err := x.has(ctx, gitDir+"/HEAD"); working || err != nil {
		return false, err
	}
	if isFile {
		parent, _, err := x.lookup(ctx, dir)
		if err == nil {
			err = remove(ctx, parent, ".git", false)
		}
		return err == nil, err
	}
	return true, nil
}

func (s *seed) addHistory(ctx context.Context) error {
	refs, err := s.refs(ctx, "refs/heads", "refs/tags", "refs/remotes")
	if err != nil {
		return err
	}
	s.addRefs(slices.DeleteFunc(refs, func(r ref) bool { return strings.HasPrefix(r.name, trackingRoot) }), s.Head)
	shallow, err := s.shallow(ctx)
	if err != nil {
		return err
	}
	s.files["shallow"] = string(shallow)
	for _, name := range []string{"MERGE_HEAD", "MERGE_MSG", "MERGE_MODE", "CHERRY_PICK_HEAD", "REVERT_HEAD"} {
		content, err := s.ReadFile(ctx, filepath.Join(s.GitDir, name))
		if err != nil {
			return err
		}
		s.files[name] = string(content)
		if strings.HasSuffix(name, "_HEAD") {
			s.roots = append(s.roots, strings.Fields(string(content))...)
		}
	}
	if slices.ContainsFunc([]string{"rebase-merge", "rebase-apply"}, func(name string) bool {
		_, err := os.Stat(filepath.Join(s.GitDir, name))
		return err == nil
	}) {
		s.note("%s is in the middle of a rebase, which the guest cannot go on with", s.Top)
	}
	return nil
}

func (s *seed) addRefs(refs []ref, head string) {
	var packed strings.Builder
	for _, r := range refs {
		if r.target == "" {
			fmt.Fprintf(&packed, "%s %s\n", r.id, r.name)
			s.roots = append(s.roots, r.id)
		} else if slices.ContainsFunc(refs, func(other ref) bool { return other.name == r.target }) {
			s.files[r.name] = "ref: " + r.target + "\n"
		}
	}
	s.files["packed-refs"], s.files[seedFile] = packed.String(), packed.String()
	s.files["HEAD"] = "ref: refs/heads/" + s.Branch + "\n"
	if s.Branch == "" {
		s.files["HEAD"] = head + "\n"
	}
	if head != "" {
		s.files[seedFile] += head + " HEAD\n"
		s.roots = append(s.roots, head)
	}
}

// addSnapshot stands in for the history of a subfolder: one commit, of the
// folder as HEAD has it.
func (s *seed) addSnapshot(ctx context.Context) error {
	s.Branch = cmp.Or(s.Branch, "main")
	folder := strings.TrimSuffix(s.prefix, "/")
	s.note("the workspace is the subfolder %s of %s, so the guest got a new repository with that folder's files and no history; "+
		"take its commits with git cherry-pick -Xsubtree=%[1]s", folder, s.Top)
	var entry string
	var err error
	if s.Head != "" {
		entry, err = s.Output(ctx, "--literal-pathspecs", "ls-tree", "-d", s.Head, "--", folder)
	}
	fields := strings.Fields(entry)
	if len(fields) < 3 || fields[1] != "tree" {
		s.addRefs(nil, "")
		return err
	}
	s.roots = append(s.roots, fields[2])
	if err := s.addObjects(ctx); err != nil {
		return err
	}
	who := identityOf(s.settings)
	commit, err := s.draft.Output(ctx, "-c", "user.name="+who.name, "-c", "user.email="+who.email, "commit-tree", "-m", "Start from the host's files", fields[2])
	s.addRefs([]ref{{name: "refs/heads/" + s.Branch, id: commit}}, commit)
	s.roots = nil // The draft has them.
	return err
}

// addObjects has the user's git write a pack, and the daemon's read it, as
// neither may be able to enter the other's folder.
func (s *seed) addObjects(ctx context.Context) error {
	if len(s.roots) == 0 {
		return nil
	}
	// The guest gets no grafts, so it needs the parents that they hide.
	user := s.Env("GIT_GRAFT_FILE=" + os.DevNull + "/none")
	pack := []string{"pack-objects", "-q", "--stdout", "--delta-base-offset"}
	if !s.isPartial() {
		return pipe(ctx, asLines(s.roots), nil, stage{user, append(pack, "--revs")}, stage{s.draft.Git, []string{"index-pack", "--stdin"}})
	}
	// Unlike pack-objects, rev-list bears a missing tree.
	return pipe(ctx, asLines(s.roots), nil, stage{user, []string{"rev-list", "--objects", "--missing=allow-any", "--stdin"}},
		stage{user, pack}, stage{s.draft.Git, []string{"index-pack", "--stdin", "--promisor"}})
}

// pack adds HEAD last: a folder without it is no repository, and is seeded again.
func (s *seed) pack(w *tar.Writer) error {
	add := func(name string) error {
		file, err := os.Open(filepath.Join(s.draft.path, name))
		if err != nil {
			return err
		}
		defer file.Close()
		info, err := file.Stat()
		if err != nil {
			return err
		}
		if name = path.Join(s.guestDir(), ".git", name); info.IsDir() {
			return addFolder(w, name, info)
		}
		return addFile(w, name, info.Size(), file)
	}
	for _, folder := range s.folders {
		if info, err := os.Lstat(filepath.Join(s.Top, s.prefix, folder)); err == nil && info.IsDir() {
			if err := addFolder(w, path.Join(s.guestDir(), folder), info); err != nil {
				return err
			}
		}
	}
	err := iofs.WalkDir(os.DirFS(s.draft.path), ".", func(name string, _ iofs.DirEntry, err error) error {
		if err != nil || name == "." || name == "HEAD" {
			return err
		}
		return add(name)
	})
	if err != nil {
		return err
	}
	return add("HEAD")
}

func addFolder(w *tar.Writer, name string, info os.FileInfo) error {
	return w.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: name, Mode: int64(info.Mode().Perm()), ModTime: info.ModTime()})
}

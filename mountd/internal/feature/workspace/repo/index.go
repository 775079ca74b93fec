package repo

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"harness/mountd/internal/hostgit"
)

const (
	gitlinkMode = "160000"
	absentMode  = "000000"
)

// An entry is a line of the index. Its path is relative to the pair's folder.
type entry struct {
	mode, id, stage, path string
	skipped, assumed      bool // skip-worktree and assume-unchanged
}

func (r pair) index(ctx context.Context) ([]entry, error) {
	out, err := r.Output(ctx, "--literal-pathspecs", "ls-files", "-z", "--stage", "-v", "--", "./"+r.prefix)
	var entries []entry
	for _, record := range hostgit.Split(out, "\x00") {
		about, name, _ := strings.Cut(record, "\t")
		if f := strings.Fields(about); len(f) == 4 {
			entries = append(entries, entry{f[1], f[2], f[3], strings.TrimPrefix(name, r.prefix), f[0] == "S" || f[0] == "s", f[0] >= "a"})
		}
	}
	return entries, err
}

// staged returns what HEAD has at each path where the index differs. With the
// option --ita-invisible-in-index, files of `git add -N` are not among them.
func (r pair) staged(ctx context.Context, option string) (map[string]entry, error) {
	base := r.Head
	if base == "" {
		var err error
		if base, err = r.Output(ctx, "hash-object", "-t", "tree", os.DevNull); err != nil {
			return nil, err
		}
	}
	out, err := r.Output(ctx, "--literal-pathspecs", "diff-index", "-z", "--cached", "--ignore-submodules=none", option, base, "--", "./"+r.prefix)
	inHead := map[string]entry{}
	for records := hostgit.Split(out, "\x00"); len(records) >= 2; records = records[2:] {
		name := strings.TrimPrefix(records[1], r.prefix)
		if f := strings.Fields(records[0]); len(f) == 5 {
			inHead[name] = entry{mode: f[0][1:], id: f[2], stage: "0", path: name}
		}
	}
	return inHead, err
}

// addIndex makes the index anew. The host's own holds more than its entries,
// such as the names of untracked files, and its stat data is of no use to the guest.
func (s *seed) addIndex(ctx context.Context) error {
	index, err := s.index(ctx)
	if err != nil {
		return err
	}
	changed, err := s.staged(ctx, "--ita-visible-in-index")
	if err != nil {
		return err
	}
	added, err := s.staged(ctx, "--ita-invisible-in-index")
	if err != nil {
		return err
	}
	filtered, err := s.filtered(ctx)
	if err != nil {
		return err
	}
	// Of a file that was kept out the guest gets what HEAD has, never what is staged.
	isOmitted := func(e entry) bool { return s.omitted.covers(path.Join(s.dir, e.path)) }
	index = slices.DeleteFunc(index, func(e entry) bool { return changed[e.path].path != "" && isOmitted(e) })
	for _, name := range slices.Sorted(maps.Keys(changed)) {
		if e := changed[name]; isOmitted(e) {
			delete(changed, name)
			if e.mode != absentMode {
				index = append(index, e)
			}
		}
	}
	var records, skipped, assumed, intended []string
	for _, e := range index {
		_, isChanged := changed[e.path]
		if _, isAdded := added[e.path]; isChanged && !isAdded {
			intended = append(intended, e.path)
			continue
		}
		records = append(records, fmt.Sprintf("%s %s %s\t%s", e.mode, e.id, e.stage, e.path))
		switch {
		case e.mode == gitlinkMode && !isOmitted(e):
			s.folders = append(s.folders, e.path)
		case e.mode != gitlinkMode && isChanged:
			s.roots = append(s.roots, e.id)
		}
		if e.stage == "0" && (e.skipped || filtered[e.path] || isOmitted(e)) {
			skipped = append(skipped, e.path)
		}
		if e.stage == "0" && e.assumed {
			assumed = append(assumed, e.path)
		}
	}
	return s.writeIndex(ctx, records, skipped, assumed, intended)
}

func (s *seed) writeIndex(ctx context.Context, records, skipped, assumed, intended []string) error {
	// git add -N wants to see its files, though it does not read them.
	standIns := draft{path: filepath.Join(s.draft.path, "stand-ins")}
	defer standIns.remove()
	files := map[string]string{}
	for _, name := range intended {
		files[name] = "\n"
	}
	if err := os.Mkdir(standIns.path, 0o700); err != nil {
		return err
	}
	if err := standIns.write(files); err != nil {
		return err
	}
	for _, step := range []struct {
		input []string
		args  string
	}{
		{records, "update-index -z --index-info"},
		{skipped, "update-index -z --skip-worktree --stdin"},
		{assumed, "update-index -z --assume-unchanged --stdin"},
		{intended, "--literal-pathspecs add -f -N --pathspec-file-nul --pathspec-from-file=-"},
	} {
		if len(step.input) == 0 {
			continue
		}
		git := s.draft.Env("GIT_WORK_TREE=" + standIns.path).Stdin(joined(step.input, "\x00"))
		if err := git.Run(ctx, nil, strings.Fields("-c core.protectNTFS=false "+step.args)...); err != nil {
			return err
		}
	}
	return nil
}

// filtered returns the files that the host's git passes through a program, such
// as Git LFS or git-crypt. The guest gets no such program, and would commit
// them as they are in the folder.
func (s *seed) filtered(ctx context.Context) (map[string]bool, error) {
	var patterns []string
	for _, setting := range s.settings.Config {
		if section, driver, name := splitKey(setting.Key); section == "filter" && (name == "clean" || name == "process") && isWord(driver) {
			patterns = append(patterns, ":(attr:filter="+driver+")")
		}
	}
	if len(patterns) == 0 {
		return nil, nil
	}
	out, err := s.Output(ctx, append([]string{"ls-files", "-z", "--"}, patterns...)...)
	files := map[string]bool{}
	for _, name := range hostgit.Split(out, "\x00") {
		if name, inside := strings.CutPrefix(name, s.prefix); inside {
			files[name] = true
		}
	}
	if len(files) > 0 {
		s.note("%s has files that go through a git filter such as LFS (%d); the guest's git leaves them alone, so commit changes to them on the host", s.Top, len(files))
	}
	return files, err
}

func isWord(s string) bool {
	return s != "" && strings.Trim(strings.ToLower(s), "abcdefghijklmnopqrstuvwxyz0123456789_-") == ""
}

package mirror

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	bolt "go.etcd.io/bbolt"

	"harness/fs"
	"harness/mountd/internal/ignore"
	"harness/mountd/internal/textmerge"
)

// Guards keep a guest from gaining by an edit of the ignore rules, though such an
// edit reaches the host like any other. They belong to the folder, so they also
// hold for the next sandbox.
type guards struct {
	// Edited has the .gitignore files that a sync has written.
	Edited map[string]editedRules
	// Withheld are files of the host that only a guest's rule ignored. The user may
	// have relied on it, so they stay out when it goes.
	Withheld map[string]bool
}

type editedRules struct {
	User    []byte // the file without what guests did to it
	Written []byte
}

const guardsKey = "guards"

// A filter says which paths a sync leaves alone.
type filter struct {
	ctx     context.Context
	project *project
	include []string
	guards  guards
	config  ignore.Config

	user    *ignore.Rules // the host's files, less what guests did to them
	current *ignore.Rules // the host's files
	guest   *ignore.Rules

	mu       sync.Mutex
	texts    map[string][]byte // the host's rule files, as they are read
	withheld map[string]bool   // what Withheld should now be
}

func (l *ledger) newFilter(ctx context.Context, p *project, include []string) (*filter, error) {
	f := &filter{ctx: ctx, project: p, include: include, texts: map[string][]byte{}, withheld: map[string]bool{}}
	patterns, err := ignore.ParsePatterns(include)
	if err == nil {
		err = l.view(func(tx *bolt.Tx) error { return get(tx.Bucket([]byte(metaBucket)), guardsKey, &f.guards) })
	}
	f.config = ignore.Config{Repository: p.repository, Include: patterns, Also: func(name string, isFolder bool) bool {
		return f.guards.Withheld[name] || isFolder && p.host.isGitFolder(name)
	}}
	f.current = f.rules(f.hostText)
	if f.user = f.current; len(f.guards.Edited) > 0 {
		f.user = f.rules(f.userText)
	}
	return f, err
}

func (f *filter) rules(read ignore.Reader) *ignore.Rules {
	config := f.config
	config.Read = read
	return ignore.New(config)
}

// addGuest lets the guest's own .gitignore files have their say about its files.
func (f *filter) addGuest(root fs.Dir) {
	read := ignore.TreeReader(f.ctx, root)
	f.guest = f.rules(func(name string) ([]byte, error) {
		if path.Base(name) == ignore.HarnessFile {
			return nil, nil
		}
		return read(name)
	})
}

func (f *filter) hostText(name string) ([]byte, error) {
	text, err := f.project.host.ruleFile(name)
	if len(text) > 0 {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.texts[name] = text
	}
	return text, err
}

// userText carries the user's later edits of a rule file over to their own version.
func (f *filter) userText(name string) ([]byte, error) {
	text, err := f.hostText(name)
	edited, ok := f.guards.Edited[name]
	switch {
	case err != nil || !ok:
		return text, err
	case bytes.Equal(text, edited.Written):
		return edited.User, nil
	}
	merged, clean, err := textmerge.Merge(f.ctx, edited.Written, edited.User, text)
	if clean || err != nil {
		return merged, err
	}
	// Edits of neighbouring lines: the user's are those that the sync did not write.
	merged = nil
	written, now := lineSet(edited.Written), lineSet(text)
	for line := range bytes.Lines(edited.User) {
		if bare := bareLine(line); now[bare] || !written[bare] {
			merged = append(merged, bare+"\n"...)
		}
	}
	for line := range bytes.Lines(text) {
		if bare := bareLine(line); !written[bare] {
			merged = append(merged, bare+"\n"...)
		}
	}
	return merged, nil
}

func bareLine(line []byte) string { return string(bytes.TrimRight(line, "\r\n")) }

func lineSet(text []byte) map[string]bool {
	lines := map[string]bool{}
	for line := range bytes.Lines(text) {
		lines[bareLine(line)] = true
	}
	return lines
}

// hostExcludes judges a path that the host has, or had at the last sync.
func (f *filter) hostExcludes(name string, isFolder, known bool) (bool, error) {
	if isDraft(path.Base(name)) {
		return true, nil
	}
	user, err := f.user.Excludes(name, isFolder)
	if err != nil {
		return true, err
	}
	current, err := f.current.Excludes(name, isFolder)
	if current && !known && (!user || f.guards.Withheld[name]) {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.withheld[name] = true
	}
	return user || current, err
}

// guestExcludes judges a path that differs in the guest. The guest's rules can
// keep its own new files from the host, but no file that the host has and wants.
func (f *filter) guestExcludes(name string, isFolder, known bool) (bool, error) {
	if user, err := f.user.Excludes(name, isFolder); user || err != nil {
		return true, err
	}
	if known {
		if current, err := f.current.Excludes(name, isFolder); !current || err != nil {
			return false, err
		}
	}
	return f.guest.Excludes(name, isFolder)
}

// digest changes with the rules that the host's scan has met.
func (f *filter) digest() [sha256.Size]byte {
	var excludes []byte
	for _, dir := range append(f.project.nested(), ".") {
		if repo := f.project.repos[dir]; repo != nil {
			excludes = fmt.Appendf(excludes, "%q %q %q", dir, repo.Excludes, repo.Above)
		}
	}
	return sha256.Sum256(fmt.Appendf(nil, "%q %q %v %s", f.include, f.texts, f.withheld, excludes))
}

// guardsAfter returns the guards to store before the host gets the given rule
// files, or nil if those that are stored will do.
func (f *filter) guardsAfter(written map[string][]byte) (*guards, error) {
	next := guards{Edited: map[string]editedRules{}, Withheld: f.withheld}
	for _, name := range slices.Concat(slices.Collect(maps.Keys(f.guards.Edited)), slices.Collect(maps.Keys(written))) {
		user, err := f.userText(name)
		if err != nil {
			return nil, err
		}
		text, writing := written[name]
		if !writing {
			text = f.texts[name]
		}
		// One that is put back stays until that has really happened.
		if !bytes.Equal(user, text) || !bytes.Equal(user, f.texts[name]) {
			next.Edited[name] = editedRules{user, text}
		}
	}
	same := func(a, b editedRules) bool { return bytes.Equal(a.User, b.User) && bytes.Equal(a.Written, b.Written) }
	if maps.Equal(next.Withheld, f.guards.Withheld) && maps.EqualFunc(next.Edited, f.guards.Edited, same) {
		return nil, nil
	}
	return &next, nil
}

// guardRules stores the guards, before edits are made to the host's folder.
func (l *ledger) guardRules(ctx context.Context, f *filter, edits []edit, content func(edit) source) error {
	written := map[string][]byte{}
	for _, e := range edits {
		// Where case is folded, git reads a .GITIGNORE too.
		if !strings.EqualFold(path.Base(e.Path), ignore.GitFile) {
			continue
		}
		if e.To.Size > ignore.MaxFileSize {
			return ignore.TooLarge(e.Path)
		}
		name := join(path.Dir(e.Path), ignore.GitFile)
		if e.To.isRegular() {
			text, err := content(e).bytes(ctx, e.To)
			if err != nil {
				return about(e.Path, err)
			}
			written[name] = text
		} else if written[name] == nil {
			written[name] = nil
		}
	}
	next, err := f.guardsAfter(written)
	if next == nil {
		return err
	}
	return l.update(func(tx *bolt.Tx) error { return set(tx.Bucket([]byte(metaBucket)), guardsKey, next) })
}

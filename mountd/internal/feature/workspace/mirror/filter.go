package mirror

import (
	"context"
	"crypto/sha256"
	"fmt"
	"path"
	"sync"

	bolt "go.etcd.io/bbolt"

	"harness/fs"
	"harness/mountd/internal/ignore"
)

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

	mu    sync.Mutex
	texts map[string][]byte // the host's rule files, as they are read
}

func (l *ledger) newFilter(ctx context.Context, p *project, include []string) (*filter, error) {
	f := &filter{ctx: ctx, project: p, include: include, texts: map[string][]byte{}}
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

func (f *filter) userText(name string) ([]byte, error) {
	text, err := f.hostText(name)
	if edited, ok := f.guards.Edited[name]; ok && err == nil {
		return edited.userVersion(f.ctx, text)
	}
	return text, err
}

// hostExcludes judges a path that the host has. One that only a guest's rule
// names is still shared while the host leaves it as it was, so that a checkout
// can take it back.
func (f *filter) hostExcludes(name string, isFolder bool, unchanged func() bool) (bool, error) {
	if isDraft(path.Base(name)) {
		return true, nil
	}
	if user, err := f.user.Excludes(name, isFolder); user || err != nil {
		return true, err
	}
	current, err := f.current.Excludes(name, isFolder)
	return current && !unchanged(), err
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
	return sha256.Sum256(fmt.Appendf(nil, "%q %q %s", f.include, f.texts, excludes))
}

package mirror

import (
	"bytes"
	"context"
	"crypto/sha256"
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"

	bolt "go.etcd.io/bbolt"

	"harness/mountd/internal/ignore"
	"harness/mountd/internal/textmerge"
)

// Guards keep a guest from gaining by an edit of the ignore rules, though such an
// edit reaches the host like any other. They belong to the folder, so they also
// hold for the next sandbox. A folder has none until a sync writes a .gitignore.
type guards struct {
	Armed bool
	// Withheld has every path that the host has and that was ever ignored since.
	// It stays out, whatever becomes of the rule.
	Withheld map[string]bool
	// Edited has the .gitignore files that a sync has written, so that the user's
	// rules also hold for the files that they make later.
	Edited map[string]editedRules
}

type editedRules struct {
	User    []byte // the file without what guests did to it
	Written []byte
	// Earlier has the sums of other texts that stand for User. A kill, an undo or
	// git may bring one back.
	Earlier [][sha256.Size]byte
}

const (
	guardsKey  = "guards"
	maxEarlier = 32
)

// userVersion carries the user's later edits of a rule file over to their own version.
func (e editedRules) userVersion(ctx context.Context, text []byte) ([]byte, error) {
	if bytes.Equal(text, e.Written) || slices.Contains(e.Earlier, sha256.Sum256(text)) {
		return e.User, nil
	}
	merged, clean, err := textmerge.Merge(ctx, e.Written, e.User, text)
	if clean || err != nil {
		return merged, err
	}
	// Edits of neighbouring lines: the user's are those that the sync did not write.
	written, now := lineSet(e.Written), lineSet(text)
	for line := range bytes.Lines(e.User) {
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

func isRuleFile(name string) bool { return path.Base(name) == ignore.GitFile }

// guardRules stores the guards after a scan, and before edits are made to the host's folder.
func (l *ledger) guardRules(ctx context.Context, s *scan, edits []edit, content func(edit) source) error {
	written, err := s.filter.rulesWritten(ctx, edits, content)
	if err != nil || len(written) == 0 && !s.filter.guards.Armed {
		return err
	}
	next := guards{Armed: true}
	if next.Edited, err = s.filter.editedAfter(written); err != nil {
		return err
	}
	if next.Withheld, err = s.withheld(); err != nil || reflect.DeepEqual(next, s.filter.guards) {
		return err
	}
	return l.update(func(tx *bolt.Tx) error { return set(tx.Bucket([]byte(metaBucket)), guardsKey, next) })
}

// rulesWritten reads the rule files among edits. One that goes is empty.
func (f *filter) rulesWritten(ctx context.Context, edits []edit, content func(edit) source) (written map[string][]byte, err error) {
	total := int64(0)
	for _, edited := range f.guards.Edited {
		total += int64(len(edited.Written))
	}
	written = map[string][]byte{}
	for _, e := range edits {
		if !isRuleFile(e.Path) {
			continue
		}
		growth := e.To.Size - int64(len(f.guards.Edited[e.Path].Written))
		if total += growth; e.To.Size > ignore.MaxFileSize || growth > 0 && total > ignore.MaxAllFiles {
			return nil, ignore.TooLarge(e.Path)
		}
		if written[e.Path] = nil; !e.To.isRegular() {
			continue
		}
		if written[e.Path], err = content(e).bytes(ctx, e.To); err != nil {
			return nil, about(e.Path, err)
		}
	}
	return written, nil
}

func (f *filter) editedAfter(written map[string][]byte) (all map[string]editedRules, err error) {
	for _, name := range slices.Concat(slices.Collect(maps.Keys(f.guards.Edited)), slices.Collect(maps.Keys(written))) {
		now, err := f.hostText(name)
		if err != nil {
			return nil, err
		}
		last, isEdited := f.guards.Edited[name]
		next := editedRules{User: now, Written: now, Earlier: last.Earlier}
		if isEdited {
			if next.User, err = last.userVersion(f.ctx, now); err != nil {
				return nil, err
			}
		}
		if text, ok := written[name]; ok {
			next.Written = text
			if !bytes.Equal(now, next.User) {
				next.Earlier = append(slices.Clone(last.Earlier[max(0, len(last.Earlier)-maxEarlier+1):]), sha256.Sum256(now))
			}
		}
		if len(now)+len(next.User)+len(next.Written) == 0 {
			continue
		}
		if all == nil {
			all = map[string]editedRules{}
		}
		all[name] = next
	}
	return all, nil
}

// withheld returns what guards.Withheld is to be after this scan.
func (s *scan) withheld() (map[string]bool, error) {
	all := map[string]bool{}
	for _, name := range s.leftOut {
		name, isFolder := strings.CutSuffix(name, "/")
		// No guest can change a .harnessignore.
		named, err := s.filter.current.Names(name, isFolder)
		if err != nil {
			return nil, err
		}
		if !named && !isDraft(path.Base(name)) {
			all[name] = true
		}
	}
	for name := range s.filter.guards.Withheld {
		if all[name] || s.host.has(name) {
			all[name] = true
		}
	}
	if len(all) == 0 {
		return nil, nil // as it is decoded
	}
	return all, nil
}

// guardedOnly returns the paths that were left out, though the host's rules as
// they stand would let them in.
func (s *scan) guardedOnly() (paths []string, err error) {
	if !s.filter.guards.Armed {
		return nil, nil
	}
	config := s.filter.config
	config.Read, config.Also = s.filter.hostText, func(name string, isFolder bool) bool { return isFolder && s.host.isGitFolder(name) }
	plain := ignore.New(config)
	for _, name := range s.leftOut {
		bare, isFolder := strings.CutSuffix(name, "/")
		out, err := plain.Excludes(bare, isFolder)
		if err != nil {
			return nil, err
		}
		if !out && !isDraft(path.Base(bare)) {
			paths = append(paths, name)
		}
	}
	return paths, nil
}

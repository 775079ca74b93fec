package sandbox

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"harness/fs/atomicfile"
)

func (s *Sandbox) forkedByPath() string { return filepath.Join(s.host.sandboxDir(s.id), "makers") }

// ForkedBy returns the IDs of the chain of sandboxes whose guests forked this
// one, oldest first. It is empty for a sandbox that a user made.
func (s *Sandbox) ForkedBy() []string {
	if ids := s.forkedBy.Load(); ids != nil {
		return slices.Clone(*ids)
	}
	return nil
}

func (s *Sandbox) loadForkedBy() {
	text, _ := os.ReadFile(s.forkedByPath()) // unread, it belongs to no guest
	s.forkedBy.Store(new(strings.Fields(string(text))))
}

func (s *Sandbox) setForkedBy(ids []string) error {
	if slices.Equal(ids, s.ForkedBy()) {
		return nil
	}
	s.forkedBy.Store(&ids)
	return atomicfile.Write(s.forkedByPath(), []byte(strings.Join(ids, "\n")+"\n"))
}

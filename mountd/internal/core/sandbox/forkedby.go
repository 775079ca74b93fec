package sandbox

import (
	"os"
	"path/filepath"
	"strings"

	"harness/fs/atomicfile"
)

func (s *Sandbox) forkedByPath() string { return filepath.Join(s.host.sandboxDir(s.id), "makers") }

// ForkedBy returns the IDs of the chain of sandboxes whose guests forked this
// one, oldest first. It is empty for a sandbox that a user made.
func (s *Sandbox) ForkedBy() []string {
	text, _ := os.ReadFile(s.forkedByPath()) // unread, it belongs to no guest
	return strings.Fields(string(text))
}

func (s *Sandbox) setForkedBy(ids []string) error {
	if len(ids) == 0 {
		return nil
	}
	return atomicfile.Write(s.forkedByPath(), []byte(strings.Join(ids, "\n")+"\n"))
}

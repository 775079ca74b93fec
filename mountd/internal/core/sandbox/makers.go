package sandbox

import (
	"os"
	"path/filepath"
	"strings"

	"harness/fs/atomicfile"
)

func (s *Sandbox) makersPath() string { return filepath.Join(s.host.sandboxDir(s.id), "makers") }

// Makers returns the IDs of the sandboxes whose guests are to thank for this
// one: the last asked for it, the one before asked for the last, and so on.
// It is empty for a sandbox that a user made.
func (s *Sandbox) Makers() []string {
	text, _ := os.ReadFile(s.makersPath()) // unread, it belongs to no guest
	return strings.Fields(string(text))
}

// SetMakers records what Makers returns.
func (s *Sandbox) SetMakers(ids []string) error {
	return atomicfile.Write(s.makersPath(), []byte(strings.Join(ids, "\n")+"\n"))
}

package mcp

import (
	"cmp"
	"context"
	"errors"
	"path"
	"slices"
	"strings"
	"sync"
	"syscall"
	"unicode"

	"harness/fs"
	"harness/mountd/wire"
)

// A target is the argument that most tools have.
type target struct {
	Sandbox string `json:"sandbox,omitempty" jsonschema:"its name; if left out, the one that the user chose or else the one you created last"`
}

// made holds the agent's own sandboxes by ID, since a name can change hands.
type made struct {
	mu      sync.Mutex
	ids     []string
	created string // the last that is no fork
}

func (m *made) add(id string, isFork bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.ids = append(m.ids, id); !isFork {
		m.created = id
	}
}

func (m *made) has(id string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Contains(m.ids, id)
}

func (m *made) lastCreated() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.created
}

func (s *server) offers(box wire.Sandbox) bool {
	return len(s.Sandboxes) == 0 || s.made.has(box.ID) || slices.ContainsFunc(s.Sandboxes, func(pattern string) bool {
		matches, _ := path.Match(pattern, box.Name)
		return matches
	})
}

// find looks up the sandbox that a call is about, which its reply then names.
func (s *server) find(ctx context.Context, t target) (wire.Sandbox, error) {
	box, err := s.lookUp(ctx, t.Sandbox)
	about(ctx, box.Name)
	return box, err
}

// lookUp refuses a sandbox that is not offered as it does one that is not there.
// What follows must go by the ID that it returns.
func (s *server) lookUp(ctx context.Context, name string) (wire.Sandbox, error) {
	name = cmp.Or(strings.TrimSpace(name), s.Default, s.made.lastCreated())
	if name == "" {
		return wire.Sandbox{}, fs.Errorf(syscall.EINVAL, "sandbox is missing; name one that list shows, or create one")
	}
	box, err := s.Daemon.Sandbox(ctx, name)
	if errors.Is(err, syscall.ENOENT) || err == nil && !s.offers(box) {
		return wire.Sandbox{}, fs.Errorf(syscall.ENOENT, "there is no sandbox %.80q on offer; list shows those that are", name)
	}
	return box, err
}

// checkRefs refuses what is plainly no ref, and keeps each from reaching into a
// sandbox that is not offered.
func (s *server) checkRefs(ctx context.Context, refs ...*string) error {
	for _, ref := range refs {
		*ref = strings.TrimSpace(*ref)
		if len(*ref) > 1 && (*ref)[0] == '-' || strings.ContainsFunc(*ref, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }) {
			return fs.Errorf(syscall.EINVAL, "%.80q is neither a ref nor a branch's name", *ref)
		}
		if name, rest, foreign := strings.Cut(*ref, "@"); foreign && name != "" {
			owner, err := s.lookUp(ctx, name)
			if err != nil {
				return err
			}
			*ref = owner.Name + "@" + rest
		}
	}
	return nil
}

// findAt is find, with the refs of the same call.
func (s *server) findAt(ctx context.Context, t target, refs ...*string) (wire.Sandbox, error) {
	if err := s.checkRefs(ctx, refs...); err != nil {
		return wire.Sandbox{}, err
	}
	return s.find(ctx, t)
}

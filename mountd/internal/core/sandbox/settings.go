package sandbox

import (
	"cmp"
	"context"
	"strings"
	"syscall"
	"time"
	"unicode/utf8"

	"harness/fs"
	"harness/guest"
)

// Attachments are the settings that attach a sandbox to what lies outside it.
// The core keeps them, and extensions act on them.
// Their slices are replaced, never edited.
type Attachments struct {
	Net       string    `json:"net,omitempty"`       // the network policy; empty for the daemon's
	Workspace string    `json:"workspace,omitempty"` // the host's folder
	Include   []string  `json:"include,omitempty"`   // patterns of ignored paths that count all the same
	Shares    []Share   `json:"shares,omitempty"`
	Forwards  []Forward `json:"forwards,omitempty"`
	Git       Git       `json:"git,omitzero"`
	Key       string    `json:"key,omitempty"` // that opens it
	// PushMessage is that of the git commit that a push makes.
	PushMessage string `json:"push_message,omitempty"`
	// Disposable says that closing it syncs its workspace and removes it.
	Disposable bool `json:"disposable,omitempty"`
}

// A Share is a folder of the host that the guest sees live.
type Share struct {
	Host     string `json:"host"` // absolute, or under the workspace
	Guest    string `json:"guest"`
	ReadOnly bool   `json:"read_only,omitempty"`
	Env      string `json:"env,omitempty"` // the variable that holds Guest
}

// A Forward leads from a port of the host's loopback to one of the guest's.
type Forward struct {
	Host  uint16 `json:"host"`
	Guest uint16 `json:"guest"`
}

// Git is the repository that a sandbox's workspace was cloned from.
type Git struct {
	URL        string `json:"url"`
	Branch     string `json:"branch,omitempty"`
	Base       string `json:"base,omitempty"`
	Depth      int    `json:"depth,omitempty"`
	Secret     string `json:"secret,omitempty"` // the name of the one that holds the token
	PushOnExit bool   `json:"push_on_exit,omitempty"`
}

const maxEnv = 128 << 10

func (s Settings) check() error {
	if s.Idle != 0 && s.Idle < minIdle {
		return fs.Errorf(syscall.EINVAL, "idle is %s, and must be off or at least %s", s.Idle, minIdle)
	}
	size := 0
	for _, pair := range s.Env {
		key, _, ok := strings.Cut(pair, "=")
		if !ok || !IsVariable(key) || strings.Contains(pair, "\x00") {
			return fs.Errorf(syscall.EINVAL, "%.40q is not KEY=VALUE, with letters, digits and '_' in KEY", pair)
		}
		if !utf8.ValidString(pair) { // the record, being JSON, would change it
			return fs.Errorf(syscall.EINVAL, "the value of %.40s is not UTF-8; put it in a file, or in a job's env", key)
		}
		if size += len(pair) + 1; size > maxEnv {
			return fs.Errorf(syscall.E2BIG, "a sandbox's env holds at most %s; put more in a file", FormatSize(maxEnv))
		}
	}
	return cmp.Or(s.TTL.check(), s.Labels.check())
}

// IsVariable reports whether a shell would take name for a variable's.
func IsVariable(name string) bool {
	const letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_"
	return name != "" && strings.Contains(letters, name[:1]) && strings.Trim(name, letters+"0123456789") == ""
}

// Configure changes the settings, unless edit fails.
func (s *Sandbox) Configure(ctx context.Context, edit func(*Settings) error) error {
	return s.do(ctx, func(context.Context) error { return s.configure(edit) })
}

// ConfigureGuest is Configure for a change that the guest has a part in. It wakes
// a paused guest, and gives edit nil for a stopped one.
func (s *Sandbox) ConfigureGuest(ctx context.Context, edit func(context.Context, *Settings, *guest.Client) error) error {
	return s.do(ctx, func(ctx context.Context) error {
		var client *guest.Client
		if s.record.State != Stopped {
			if err := s.wake(ctx); err != nil {
				return err
			}
			client = s.machine.Guest()
		}
		ctx, cancel := context.WithTimeout(ctx, answerTime)
		defer cancel()
		return s.configure(func(settings *Settings) error { return edit(ctx, settings, client) })
	})
}

func (s *Sandbox) configure(edit func(*Settings) error) error {
	settings := s.record.Settings
	if err := edit(&settings); err != nil {
		return err
	}
	if err := settings.check(); err != nil {
		return err
	}
	defer s.touch()
	return s.update(func(r *record) { r.Settings = settings })
}

// Settings belong to the sandbox: a checkout leaves them, and a fork copies them.
type Settings struct {
	Autocommit bool          `json:"autocommit,omitempty"`
	Idle       time.Duration `json:"idle,omitempty"`    // 0 never pauses
	Timeout    time.Duration `json:"timeout,omitempty"` // of jobs that give none
	Env        []string      `json:"env,omitempty"`     // KEY=VALUE, over the image's
	GuestAPI   GuestAPI      `json:"guest_api,omitempty"`
	Agent      Agent         `json:"agent,omitzero"`
	TTL        TTL           `json:"ttl,omitzero"`
	Labels     Labels        `json:"labels,omitempty"`
	// Bare marks a temporary sandbox that is to get no secrets and no kernel modules.
	Bare bool `json:"-"`
	Attachments
}

const minIdle = time.Second

// Set is Configure for an edit that cannot fail.
func (s *Sandbox) Set(ctx context.Context, edit func(*Settings)) error {
	return s.Configure(ctx, func(settings *Settings) error {
		edit(settings)
		return nil
	})
}

// Agent holds the settings of a sandbox's coding agents. The core only keeps them.
type Agent struct {
	Harness      string `json:"harness,omitempty"`
	Model        string `json:"model,omitempty"`
	SystemPrompt string `json:"system_prompt,omitempty"`
	Ask          bool   `json:"ask,omitempty"` // before every tool call
	Policy       Policy `json:"policy,omitzero"`
}

// A Policy says which of an agent's tool calls are refused.
type Policy struct {
	DeniedTools    []string `json:"denied_tools,omitempty"`
	DeniedCommands []string `json:"denied_commands,omitempty"`
	DenyNetwork    bool     `json:"deny_network,omitempty"`
	Unguarded      []string `json:"unguarded,omitempty"`
}

// CheckSessionName refuses what could not name an agent's session.
func CheckSessionName(name string) error { return checkName("session", name) }

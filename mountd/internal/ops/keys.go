package ops

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kballard/go-shellquote"

	"harness/mountd/internal/core/backend"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/feature/egress"
	"harness/mountd/internal/feature/remote"
	"harness/mountd/internal/feature/secret"
	"harness/mountd/internal/feature/sshkey"
	"harness/mountd/wire"
)

func stateKeys() []key {
	return []key{
		{name: "id", public: true, show: always(func(s *shown) string { return s.sandbox.ID() })},
		{name: "state", public: true, show: always(func(s *shown) string { return string(s.State) })},
		{name: "crashed", public: true, show: ifSet(func(s *shown) string { return describeCrash(s.Crash).String() })},
		resizedKey(),
		{name: "head", public: true, show: always(func(s *shown) string { return idText(s.Head) })},
		{name: "branch", public: true, show: always(func(s *shown) string { return s.Branch })},
	}
}

func shapeKeys() []key {
	usual := sandbox.DefaultShape()
	return []key{
		{name: "backend", use: atCreate, open: atCreate, help: "run it on `VMM`: " + backend.Choices(), usual: "the best that works",
			privileged: func(value string) string { return when(backend.SharesKernel(strings.ToLower(value)), "a container") },
			apply:      func(d *draft, value string) error { d.Backend = strings.ToLower(value); return nil },
			public:     true, show: always(func(s *shown) string { return s.Backend })},
		{name: "image", use: atCreate, open: atCreate, kind: wire.ImageKey, usual: usual.Image,
			help: "its root filesystem, `IMAGE`: debian, busybox, a built one, a reference, a path or NAME@REF",
			privileged: func(value string) string {
				return when(strings.ContainsAny(value, "/:") && !sandbox.IsCommit(value), "an image from a path or a registry")
			},
			apply:  text(func(d *draft) *string { return &d.Shape.Image }),
			public: true, show: always(func(s *shown) string { return s.Shape.Image })},
		{name: "cpus", use: atCreate | bySet, open: atCreate | bySet, kind: wire.NumberKey, help: "give it `N` processors", usual: fmt.Sprint(usual.CPUs),
			apply:  parsed(ParseCount, func(d *draft) *int { return &d.Shape.CPUs }),
			public: true, show: always(func(s *shown) string { return fmt.Sprint(s.Shape.CPUs) })},
		{name: "memory", use: atCreate | bySet, open: atCreate | bySet, help: "give it `SIZE` of memory", usual: sandbox.FormatSize(usual.Memory),
			apply:  parsed(ParseSize, func(d *draft) *int64 { return &d.Shape.Memory }),
			public: true, show: always(func(s *shown) string { return fmt.Sprint(s.Shape.Memory) })},
		{name: "disk", use: atCreate | bySet, open: atCreate | bySet, help: "give it a disk of `SIZE`", usual: sandbox.FormatSize(usual.Disk),
			apply:  parsed(ParseSize, func(d *draft) *int64 { return &d.Shape.Disk }),
			public: true, show: always(func(s *shown) string { return fmt.Sprint(s.Shape.Disk) })},
		{name: "capabilities", use: atCreate, open: atCreate, kind: wire.ListKey, help: "give it the capabilities `A,B`, such as computer_use",
			apply:  appended(func(d *draft) *[]string { return &d.Shape.Capabilities }),
			value:  func(s *shown) []string { return s.Shape.Capabilities },
			public: true, show: always(func(s *shown) string { return strings.Join(s.Shape.Capabilities, ",") })},
		userKey(),
		{name: "used", public: true, show: always(func(s *shown) string {
			bytes, err := s.sandbox.Used(s.ctx)
			return when(err == nil, fmt.Sprint(bytes)) // a damaged store must not hide the rest
		})},
	}
}

func settingKeys() []key {
	return []key{
		{name: "autocommit", use: atCreate | bySet, open: atCreate | bySet, kind: wire.SwitchKey, help: "commit after every job",
			apply:  parsed(parseSwitch, func(d *draft) *bool { return &d.Settings.Autocommit }),
			public: true, show: always(func(s *shown) string { return cmp.Or(when(s.Settings.Autocommit, "on"), "off") })},
		{name: "idle", use: atCreate | bySet, open: atCreate | bySet, kind: wire.TimeKey, help: "pause it when it has gone unused for `TIME`", usual: "off",
			apply:  parsed(parseLimit, func(d *draft) *time.Duration { return &d.Settings.Idle }),
			public: true, show: always(func(s *shown) string { return cmp.Or(formatLimit(s.Settings.Idle), "off") })},
		{name: "net", use: atCreate | bySet, kind: wire.PolicyKey, help: "its network `POLICY`: none, public, or hosts apart by commas", usual: "the daemon's",
			apply:   parsed(parsePolicy, func(d *draft) *string { return &d.Settings.Net }),
			changed: func(c *call) { c.features.Network.Enforce(c.sandbox) },
			show:    ifSet(func(s *shown) string { return s.features.Network.Policy(s.sandbox).String() })},
		{name: "timeout", use: atCreate | bySet, open: atCreate | bySet, kind: wire.TimeKey, help: "end jobs that give no limit after `TIME`", usual: "off",
			apply: parsed(parseLimit, func(d *draft) *time.Duration { return &d.Settings.Timeout }),
			show:  ifSet(func(s *shown) string { return formatLimit(s.Settings.Timeout) })},
		{name: "env", use: atCreate, open: atCreate, kind: wire.PairKey, short: "e", help: "set `KEY=VALUE` for its commands; may be repeated",
			instead: "use env KEY=VALUE, or POST /sandboxes/{id}/env",
			apply: func(d *draft, pair string) error {
				d.Settings.Env = append(withoutVariable(d.Settings.Env, pair), pair)
				return nil
			},
			show: func(s *shown) []string { return s.Settings.Env }},
		guestKey(),
		labelKey(),
	}
}

// attachmentKeys are changed by operations of their own.
func attachmentKeys() []key {
	return []key{
		{name: "upstream", show: ifSet(func(s *shown) string { return remote.Upstream(s.sandbox) })},
		{name: "key", forFork: func(s *sandbox.Settings) { s.Key = "" }, show: ifSet(func(s *shown) string { return s.Settings.Key })},
		{name: "forward", forFork: func(s *sandbox.Settings) { s.Forwards = nil }, show: func(s *shown) []string {
			return describeAll(s.Settings.Forwards, func(f sandbox.Forward) string { return fmt.Sprint(f.Host, f.Guest) })
		}},
		{name: "share", forFork: shareReadOnly, show: func(s *shown) []string {
			return describeAll(s.Settings.Shares, func(share sandbox.Share) string {
				options := slices.Concat(unlessEmpty(when(share.ReadOnly, "ro")), unlessEmpty(when(share.Env != "", "env="+share.Env)))
				return shellquote.Join(append([]string{share.Host, share.Guest}, options...)...)
			})
		}},
		{name: "secret", show: func(s *shown) []string {
			return describeAll(s.secrets().List(), func(info secret.Info) string { return strings.Join(append([]string{info.Name}, info.Hosts...), " ") })
		}},
		{name: "authorized", show: func(s *shown) []string {
			keys, _ := s.features.SSH.Keys(s.sandbox).List() // a file that cannot be read must not hide the rest
			return describeAll(keys, func(key sshkey.Key) string { return key.Fingerprint })
		}},
	}
}

func shareReadOnly(s *sandbox.Settings) {
	s.Shares = slices.Clone(s.Shares)
	for i := range s.Shares {
		s.Shares[i].ReadOnly = true
	}
}

func parsePolicy(text string) (string, error) {
	policy, err := egress.ParsePolicy(text)
	return policy.String(), err
}

package ops

import (
	"cmp"
	"strings"
	"syscall"
	"time"

	"harness/fs"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/wire"
)

func ttlKeys() []key {
	return []key{
		{name: "ttl", use: atCreate | bySet, open: atCreate | bySet, help: "remove it `TIME` from now, even if it is in use", usual: "off",
			apply: func(d *draft, value string) error {
				length, err := parseLifetime(value)
				d.Settings.TTL = sandbox.TTL{Length: length, Pauses: d.Settings.TTL.Pauses, By: d.by}
				return err
			},
			forFork: func(s *sandbox.Settings) { s.TTL.Deadline = time.Time{} },
			public:  true, show: ifSet(func(s *shown) string { return formatLimit(s.Settings.TTL.Length) })},
		{name: "on_ttl", flag: "on-ttl", use: atCreate | bySet, open: atCreate | bySet, help: "`WHAT` the end of its ttl does: remove or pause", usual: "remove",
			apply:  parsed(parsePauses, func(d *draft) *bool { return &d.Settings.TTL.Pauses }),
			public: true, show: ifSet(func(s *shown) string { return onTTL(s.Settings.TTL) })},
		{name: "expires", public: true, show: ifSet(func(s *shown) string {
			deadline := s.Settings.TTL.Deadline
			return when(!deadline.IsZero(), deadline.Format(time.RFC3339))
		})},
	}
}

func parsePauses(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "pause":
		return true, nil
	case "remove", "rm":
		return false, nil
	}
	return false, fs.Errorf(syscall.EINVAL, "%.40q is neither remove nor pause", text)
}

func onTTL(ttl sandbox.TTL) string {
	return cmp.Or(when(ttl.Pauses, "pause"), when(ttl.Removes(), "remove"))
}

func describeTTL(described *wire.Sandbox, ttl sandbox.TTL) {
	described.TTLMS, described.OnTTL, described.ExpiresAt = ttl.Length.Milliseconds(), onTTL(ttl), ttl.Deadline
}

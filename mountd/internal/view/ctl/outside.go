package ctl

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/kballard/go-shellquote"

	"harness/fs"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/feature/outside"
	"harness/mountd/internal/feature/remote"
)

// outside returns the commands that tie a sandbox to what lies beyond it.
func (t sandboxVerbs) outside() verbs {
	s, world := t.s, t.world
	return append(verbs{
		{usage: "allow HOST[:PORT]…", least: 1, most: -1, run: func(ctx context.Context, c call) error { return world.Allow(ctx, s, c.words) }},
		{usage: "deny HOST[:PORT]…", least: 1, most: -1, run: func(ctx context.Context, c call) error { return world.Deny(ctx, s, c.words) }},
		{usage: "env KEY=VALUE…, or env -d KEY…", flags: []string{"-d"}, least: 1, most: -1, run: t.env},
		secretVerb(world.Secrets(s)),
		{usage: "forward HOSTPORT GUESTPORT, or forward -d HOSTPORT", flags: []string{"-d"}, least: 1, most: 2, run: t.forward},
		{usage: "authorize PUBLIC-KEY, or authorize -d FINGERPRINT", runText: func(_ context.Context, text string) error {
			if word, rest := cutWord(text); word == "-d" {
				return world.Keys(s).Remove(rest)
			}
			_, err := world.Keys(s).Add([]byte(text))
			return err
		}},
		{usage: "share HOSTDIR GUESTDIR [ro] [env=NAME], or share -d GUESTDIR", flags: []string{"-d"}, least: 1, most: 4, run: t.share},
		plain("sync", func(ctx context.Context) error { return world.SyncAll(context.WithoutCancel(ctx), s, false) }),
		plain("close", func(ctx context.Context) error { return world.CloseSandbox(context.WithoutCancel(ctx), s) }),
	}, transfers{s: s, world: world, orGit: true}.verbs()...)
}

func secretVerb(secrets outside.Secrets) verb {
	return verb{usage: "secret NAME HOST…, or secret -d NAME", flags: []string{"-d"}, least: 1, most: -1, run: func(ctx context.Context, c call) error {
		switch {
		case c.has("-d") && len(c.words) > 1:
			return c.misuse("-d takes one name")
		case c.has("-d"):
			return secrets.Remove(c.words[0])
		case len(c.words) == 1:
			return c.misuse("name the hosts that may get it")
		}
		return secrets.Set(ctx, c.words[0], c.words[1:], nil)
	}}
}

func (t sandboxVerbs) env(ctx context.Context, c call) error {
	return t.s.Set(ctx, func(settings *sandbox.Settings) {
		for _, word := range c.words {
			key, _, _ := strings.Cut(word, "=")
			settings.Env = slices.DeleteFunc(slices.Clone(settings.Env), func(pair string) bool { return strings.HasPrefix(pair, key+"=") })
			if !c.has("-d") {
				settings.Env = append(settings.Env, word)
			}
		}
	})
}

// ParsePort reads a TCP port, which is least or more.
func ParsePort(text string, least uint16) (uint16, error) {
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil || uint16(port) < least {
		return 0, fs.Errorf(syscall.EINVAL, "%.40q is not a port; give a number from %d to 65535", text, least)
	}
	return uint16(port), nil
}

func (t sandboxVerbs) forward(ctx context.Context, c call) error {
	if c.has("-d") != (len(c.words) == 1) {
		return c.misuse("give two ports, or -d and one")
	}
	host, err := ParsePort(c.words[0], 0)
	if err != nil {
		return err
	}
	if c.has("-d") {
		return t.world.Unforward(ctx, t.s, host)
	}
	guest, err := ParsePort(c.words[1], 1)
	if err == nil {
		_, err = t.world.Forward(ctx, t.s, sandbox.Forward{Host: host, Guest: guest})
	}
	return err
}

func (t sandboxVerbs) share(ctx context.Context, c call) error {
	if c.has("-d") != (len(c.words) == 1) {
		return c.misuse("give two folders, or -d and one")
	}
	if c.has("-d") {
		return outside.Unshare(ctx, t.s, c.words[0])
	}
	share := sandbox.Share{Host: c.words[0], Guest: c.words[1]}
	for _, word := range c.words[2:] {
		if name, ok := strings.CutPrefix(word, "env="); ok && name != "" {
			share.Env = name
		} else if strings.EqualFold(word, "ro") {
			share.ReadOnly = true
		} else {
			return c.misuse("unknown option " + excerpt(word))
		}
	}
	return t.world.Share(ctx, t.s, share)
}

// DescribeOutside returns the rest of a sandbox's ctl, which is for those who
// may know its policy and the host's paths.
func DescribeOutside(world *outside.World, s *sandbox.Sandbox) string {
	var text strings.Builder
	line := func(key, value string) {
		if value != "" {
			fmt.Fprintln(&text, key, OneLine(value))
		}
	}
	settings := s.Info().Settings
	line("net", world.Policy(s).String())
	if settings.Timeout > 0 {
		line("timeout", formatDuration(settings.Timeout))
	}
	line("workspace", settings.Workspace)
	line("git", settings.Git.URL)
	if settings.Git.PushOnExit {
		line("push", "on")
	}
	line("upstream", remote.Upstream(s))
	line("key", settings.Key)
	if settings.Disposable {
		line("persist", "workspace")
	}
	for _, pair := range settings.Env {
		line("env", pair)
	}
	for _, forward := range settings.Forwards {
		line("forward", fmt.Sprint(forward.Host, forward.Guest))
	}
	for _, share := range settings.Shares {
		words := []string{share.Host, share.Guest}
		if share.ReadOnly {
			words = append(words, "ro")
		}
		if share.Env != "" {
			words = append(words, "env="+share.Env)
		}
		line("share", shellquote.Join(words...))
	}
	for _, secret := range world.Secrets(s).List() {
		line("secret", strings.Join(append([]string{secret.Name}, secret.Hosts...), " "))
	}
	keys, _ := world.Keys(s).List()
	for _, key := range keys {
		line("authorized", key.Fingerprint)
	}
	return text.String()
}

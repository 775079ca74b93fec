package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"harness/cmd/harness/internal/devimage"
	"harness/mountd"
	"harness/mountd/image"
	"harness/mountd/wire"
)

func agentCommand() command {
	return command{name: "agent", args: "HARNESS PROMPT [OPTION…]", least: 2, most: -1, run: runAgent,
		summary: "run a coding agent in a sandbox, and commit its turn",
		suggest: []suggester{oneOf("claude-code", "codex", "gemini", "kimi", "opencode"), oneOf()},
		about: `The sandbox is a copy of the current git repository, made once for each branch, and
becomes the current one; -s NAME uses that sandbox instead. The next prompt goes on
with the conversation. A PROMPT of - is read from stdin. The API key is a secret of
the daemon, or else is taken from its variable here, such as ANTHROPIC_API_KEY.

The agent's words go to stdout, and its work to stderr. Ctrl-C cancels the turn.
Your edits to the repository reach it before each turn, as with harness sync --in.
harness sync brings its changes back, and harness checkout HEAD~1 undoes a turn.`,
		examples: "harness agent claude-code \"fix the failing test\"\nharness agent codex --session review --deny-command 'git push' \"review the fix\"",
		flags: slices.Concat([]cli.Flag{
			&cli.StringFlag{Name: "session", Usage: "talk in the session `NAME`", DefaultText: "the harness's name"},
			&cli.StringFlag{Name: "model", Usage: "use the model `NAME`", DefaultText: "the agent's"},
			&cli.IntFlag{Name: "max-turns", Usage: "stop the agent after `N` tool calls", DefaultText: "no limit"},
			&cli.DurationFlag{Name: "timeout", Usage: "end the turn after `TIME`", DefaultText: "the sandbox's"},
			switchFlag("new", "", "make a new sandbox, even if this branch has one"),
			switchFlag("json", "", "print the events as JSON Lines"), switchFlag("quiet", "q", "print only the reply"),
		}, agentKeyFlags())}
}

func agentKeyFlags() []cli.Flag {
	flags := keyFlags(turnKeys()...)
	for _, flag := range flags {
		if text, ok := flag.(*cli.StringFlag); ok && text.Name == "image" {
			text.DefaultText = image.Dev
		}
	}
	return flags
}

// turnKeys are the keys of create that, to this command, are about one turn.
func turnKeys() []string { return []string{"harness", "model", "timeout"} }

func runAgent(c *call) error {
	prompt := wire.Prompt{Harness: strings.ToLower(c.arg(0)), Prompt: strings.Join(c.args[1:], " "), Model: c.String("model"),
		MaxTurns: c.Int("max-turns"), TimeoutMS: c.Duration("timeout").Milliseconds()}
	prompt.ConversationID = cmp.Or(c.String("session"), prompt.Harness)
	if prompt.Prompt == "-" {
		text, err := io.ReadAll(io.LimitReader(os.Stdin, 8<<20))
		if prompt.Prompt = string(text); err != nil {
			return err
		}
	}
	s, err := c.connect()
	if err != nil {
		return err
	}
	h, err := s.harness(c.ctx(), prompt.Harness)
	if err != nil {
		return err
	}
	keys, err := c.keys(s, turnKeys()...)
	if err != nil {
		return err
	}
	if s.sandbox, err = agentSandbox(c, s, h, maps.Clone(keys)); err != nil {
		return err
	}
	// A sandbox that was there must not keep a laxer policy, for its agents or its network.
	for _, key := range mountd.Keys() {
		if !key.Agent && key.Kind != wire.PolicyKey && key.Name != "user" {
			delete(keys, key.Name)
		}
	}
	if network := keys["network"]; network != nil { // set does not take it
		delete(keys, "network")
		var change wire.AgentSettings
		change.SecurityPolicy.DenyNetwork = new(network[0] == "off")
		if err := s.SetAgent(c.ctx(), s.sandbox, change); err != nil {
			return err
		}
	}
	if len(keys) > 0 {
		if _, err := s.Set(c.ctx(), s.sandbox, keys); err != nil {
			return err
		}
	}
	if err := s.lendKey(c, h); err != nil {
		return err
	}
	if err := s.takeEditsIn(c); err != nil {
		return err
	}
	return s.watchTurn(c, prompt)
}

func (s session) harness(ctx context.Context, id string) (wire.HarnessInfo, error) {
	all, err := s.Harnesses(ctx)
	if err != nil {
		return wire.HarnessInfo{}, err
	}
	var ids []string
	for _, h := range all {
		if ids = append(ids, h.ID); h.ID == id {
			return h, nil
		}
	}
	return wire.HarnessInfo{}, fmt.Errorf("there is no harness %q; use one of %s", id, strings.Join(ids, ", "))
}

// agentSandbox returns the one that was named, or finds or makes the repository's.
func agentSandbox(c *call, s session, h wire.HarnessInfo, keys wire.Keys) (string, error) {
	if c.IsSet("sandbox") && (c.String("sandbox") != "" || !emptyInEnvironment("HARNESS_SANDBOX")) {
		return c.sandbox("")
	}
	if h.Problem != "" {
		return "", errors.New(h.Problem)
	}
	// Making a sandbox may take minutes, so a key that is missing is told of first.
	shared, err := s.Secrets(c.ctx(), "")
	keyless := err == nil && h.Secret != "" && os.Getenv(h.Secret) == "" && !hasValue(shared, h.Secret)
	key, err := workspaceKey(c.ctx(), s, keys)
	if err != nil {
		return "", err
	}
	if keyless && (c.Bool("new") || !s.hasWorkspace(c.ctx(), key)) {
		return "", fmt.Errorf("%s needs the secret %s; set that variable, or pipe the key to harness secret --all %[2]s %s",
			h.ID, h.Secret, cmp.Or(strings.Join(h.Hosts(nil), ""), "HOST"))
	}
	keys.Add("harness", h.ID)
	return s.openForAgent(c, key, wire.Create{Keys: keys})
}

func (s session) hasWorkspace(ctx context.Context, key string) bool {
	_, err := s.Sandbox(ctx, wire.KeyName(key, wire.WorkspacePrefix))
	return err == nil
}

func (s session) openForAgent(c *call, key string, request wire.Create) (string, error) {
	ctx, cancel := context.WithCancel(c.ctx())
	defer cancel()
	reused := !c.Bool("new") && s.hasWorkspace(ctx, key)
	progress := c.progressWithSteps("preparing the sandbox; the first of its kind takes longer", s.FollowBuilds(ctx))
	open := func(name string) (wire.Sandbox, error) {
		request.Image = name
		if c.Bool("new") {
			return s.Create(ctx, request)
		}
		return s.Open(ctx, wire.Open{Key: key, Prefix: wire.WorkspacePrefix, Create: request})
	}
	var box wire.Sandbox
	var err error
	if reused || len(request.Keys["image"]) > 0 {
		box, err = open("")
	} else {
		box, err = devimage.Create(ctx, s, strings.Join(request.Keys["disk"], ""), open)
	}
	if progress.stop(); err != nil {
		return "", err
	}
	note := ""
	if reused {
		note = fmt.Sprintf(", made %s; --new makes another", box.CreatedAt.Local().Format(time.DateTime))
	}
	printNotes(c, append([]string{"sandbox " + box.Name + note}, box.Notes...)...)
	return box.Name, s.setCurrent(box.Name)
}

// workspaceKey makes the current repository the workspace if the keys have
// none, and returns what tells it from others.
func workspaceKey(ctx context.Context, s session, keys wire.Keys) (string, error) {
	git := func(dir string, args ...string) string {
		out, _ := exec.CommandContext(ctx, "git", append([]string{"-C", dir}, args...)...).Output()
		return strings.TrimSuffix(string(out), "\n")
	}
	given := func(name string) string { return strings.Join(keys[name], "") }
	switch {
	case given("git") != "":
		return wire.RemoteKey(given("git"), given("branch")), nil
	case s.url != "" && given("workspace") == "":
		return "", errors.New("a remote daemon cannot see this folder; give --git URL, or -s NAME")
	}
	folder := cmp.Or(given("workspace"), git(".", "rev-parse", "--show-toplevel"))
	if folder == "" {
		return "", errors.New("this folder is not in a git repository; give --workspace DIR, --git URL or -s NAME")
	}
	keys["workspace"] = wire.Values{folder}
	return "folder " + folder + " " + git(folder, "branch", "--show-current"), nil
}

func hasValue(secrets []wire.Secret, name string) bool {
	return slices.ContainsFunc(secrets, func(s wire.Secret) bool { return s.Name == name && s.HasValue })
}

// lendKey makes the key in this environment a secret of a sandbox that has
// none. A key that is meant for another address takes that along.
func (s session) lendKey(c *call, h wire.HarnessInfo) error {
	value, address := os.Getenv(h.Secret), os.Getenv(h.URLVariable)
	if value == "" {
		return nil
	}
	// A limited token may not look at secrets, let alone set one.
	if secrets, err := s.Secrets(c.ctx(), s.sandbox); err != nil || hasValue(secrets, h.Secret) {
		return c.ctx().Err()
	}
	for _, pair := range c.all("env") {
		if given, ok := strings.CutPrefix(pair, h.URLVariable+"="); ok {
			address = given
		}
	}
	if address != "" {
		if err := s.Env(c.ctx(), s.sandbox, wire.Env{Set: []string{h.URLVariable + "=" + address}}); err != nil {
			return err
		}
	}
	return s.SetSecret(c.ctx(), s.sandbox, h.Secret, wire.SetSecret{Hosts: h.Hosts(map[string]string{h.URLVariable: address}), Value: &value})
}

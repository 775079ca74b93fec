package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/kballard/go-shellquote"
	"github.com/urfave/cli/v2"

	"harness/mountd/client"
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
harness sync brings its changes back, and harness checkout HEAD~1 undoes a turn.`,
		examples: "harness agent claude-code \"fix the failing test\"\nharness agent codex --session review --deny-command 'git push' \"review the fix\"",
		flags: slices.Concat([]cli.Flag{
			&cli.StringFlag{Name: "session", Usage: "talk in the session `NAME`", DefaultText: "the harness's name"},
			&cli.StringFlag{Name: "model", Usage: "use the model `NAME`", DefaultText: "the agent's"},
			&cli.IntFlag{Name: "max-turns", Usage: "stop the agent after `N` tool calls", DefaultText: "no limit"},
			&cli.StringFlag{Name: "system", Usage: "give the sandbox's agents the standing instructions `TEXT`"},
			&cli.StringFlag{Name: "approval", Usage: "with `MODE` ask, every tool call waits for your answer", DefaultText: "auto"},
			&cli.StringSliceFlag{Name: "deny-tool", Usage: "deny the tools `A,B`, such as WebFetch"},
			&cli.GenericFlag{Name: "deny-command", Value: new(repeated), Usage: "deny commands like `PATTERN`; may be repeated"},
			switchFlag("no-network", "", "deny the tools and commands that use the network"),
			&cli.StringSliceFlag{Name: "guards", Usage: "keep only the credential guards `A,B`, or turn them off", DefaultText: "on"},
			switchFlag("new", "", "make a new sandbox, even if this branch has one"),
			switchFlag("json", "", "print the events as JSON Lines"), switchFlag("quiet", "q", "print only the reply"),
		}, createFlags())}
}

func runAgent(c *call) error {
	prompt := client.Prompt{Harness: strings.ToLower(c.arg(0)), Prompt: strings.Join(c.args[1:], " "), Model: c.String("model"),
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
	if s.sandbox, err = agentSandbox(c, s, h); err != nil {
		return err
	}
	if change := agentSettings(c); !reflect.ValueOf(change).IsZero() {
		if err := s.SetAgent(c.ctx(), s.sandbox, change); err != nil {
			return err
		}
	}
	// A sandbox that was there must not keep a laxer network policy.
	if c.IsSet("net") {
		if err := s.Ctl(c.ctx(), s.sandbox, shellquote.Join("set", "net", c.String("net"))); err != nil {
			return err
		}
	}
	if err := s.lendKey(c, h); err != nil {
		return err
	}
	return s.watchTurn(c, prompt)
}

func (s session) harness(ctx context.Context, id string) (client.Harness, error) {
	all, err := s.Harnesses(ctx)
	if err != nil {
		return client.Harness{}, err
	}
	var ids []string
	for _, h := range all {
		if ids = append(ids, h.ID); h.ID == id {
			return h, nil
		}
	}
	return client.Harness{}, fmt.Errorf("there is no harness %q; use one of %s", id, strings.Join(ids, ", "))
}

func agentSettings(c *call) (change client.AgentSettings) {
	policy := &change.SecurityPolicy
	for flag, set := range map[string]func(){
		"system":       func() { change.SystemPrompt = new(c.String("system")) },
		"approval":     func() { policy.Approval = new(c.String("approval")) },
		"deny-tool":    func() { policy.DeniedTools = c.StringSlice("deny-tool") },
		"deny-command": func() { policy.DeniedBashPatterns = c.all("deny-command") },
		"no-network":   func() { policy.DenyNetwork = new(c.Bool("no-network")) },
		"guards":       func() { policy.CredentialGuards = c.StringSlice("guards") },
	} {
		if c.IsSet(flag) {
			set()
		}
	}
	return change
}

// agentSandbox returns the one that was named, or finds or makes the repository's.
func agentSandbox(c *call, s session, h client.Harness) (string, error) {
	if c.IsSet("sandbox") && (c.String("sandbox") != "" || !emptyInEnvironment("HARNESS_SANDBOX")) {
		return c.sandbox("")
	}
	if h.Problem != "" {
		return "", errors.New(h.Problem)
	}
	// Making a sandbox may take minutes, so a key that is missing is told of first.
	shared, err := s.Secrets(c.ctx(), "")
	keyless := err == nil && h.Secret != "" && os.Getenv(h.Secret) == "" && !hasValue(shared, h.Secret)
	request, err := newSandboxRequest(c, s, "")
	if err != nil {
		return "", err
	}
	key, err := workspaceKey(c.ctx(), s, &request)
	if err != nil {
		return "", err
	}
	if keyless && (c.Bool("new") || !s.HasWorkspace(c.ctx(), key, request)) {
		return "", fmt.Errorf("%s needs the secret %s; set that variable, or pipe the key to harness secret --all %[2]s %s",
			h.ID, h.Secret, cmp.Or(strings.Join(h.Hosts(nil), ""), "HOST"))
	}
	request.Agent = agentSettings(c)
	request.Agent.Harness, request.TimeoutMS = &h.ID, 0
	return s.openForAgent(c, key, request)
}

func (s session) openForAgent(c *call, key string, request client.NewSandbox) (string, error) {
	ctx, cancel := context.WithCancel(c.ctx())
	defer cancel()
	reused := !c.Bool("new") && s.HasWorkspace(ctx, key, request)
	progress := c.progressWithSteps("preparing the sandbox; the first of its kind takes longer", s.FollowBuilds(ctx))
	var box client.Sandbox
	var err error
	if c.Bool("new") {
		box, err = s.Create(ctx, request)
	} else {
		box, err = s.OpenWorkspace(ctx, key, request)
	}
	if progress.stop(); err != nil {
		return "", err
	}
	note := ""
	if reused {
		note = fmt.Sprintf(", made %s; --new starts from the files as they are now", box.CreatedAt.Local().Format(time.DateTime))
	}
	if !c.Bool("quiet") {
		fmt.Fprintf(os.Stderr, "sandbox %s%s\n", box.Name, note)
	}
	return box.Name, s.setCurrent(box.Name)
}

// workspaceKey makes the current repository the workspace if the request has
// none, and returns what tells it from others: "" for a git remote.
func workspaceKey(ctx context.Context, s session, request *client.NewSandbox) (string, error) {
	git := func(dir string, args ...string) string {
		out, _ := exec.CommandContext(ctx, "git", append([]string{"-C", dir}, args...)...).Output()
		return strings.TrimSuffix(string(out), "\n")
	}
	switch {
	case request.Git.URL != "":
		return "", nil
	case s.url != "" && request.Workspace == "":
		return "", errors.New("a remote daemon cannot see this folder; give --git URL, or -s NAME")
	}
	if request.Workspace = cmp.Or(request.Workspace, git(".", "rev-parse", "--show-toplevel")); request.Workspace == "" {
		return "", errors.New("this folder is not in a git repository; give --workspace DIR, --git URL or -s NAME")
	}
	return "folder " + request.Workspace + " " + git(request.Workspace, "branch", "--show-current"), nil
}

func hasValue(secrets []client.Secret, name string) bool {
	return slices.ContainsFunc(secrets, func(s client.Secret) bool { return s.Name == name && s.HasValue })
}

// lendKey makes the key in this environment a secret of a sandbox that has
// none. A key that is meant for another address takes that along.
func (s session) lendKey(c *call, h client.Harness) error {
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
		if err := s.Ctl(c.ctx(), s.sandbox, shellquote.Join("env", h.URLVariable+"="+address)); err != nil {
			return err
		}
	}
	return s.SetSecret(c.ctx(), s.sandbox, h.Secret, h.Hosts(map[string]string{h.URLVariable: address}), &value)
}

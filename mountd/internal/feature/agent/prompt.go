package agent

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"syscall"
	"time"
	"unicode/utf8"

	"harness/fs"
	"harness/mountd/internal/core/job"
	"harness/mountd/internal/feature/agent/catalog"
	"harness/mountd/internal/feature/agent/guard"
	"harness/mountd/internal/feature/agent/transcript"
	"harness/mountd/internal/feature/secret"
	"harness/mountd/wire"
)

// MaxPrompt is the most bytes that a prompt may have.
const MaxPrompt = 1 << 20

// PromptTooLong is the refusal of a longer one.
func PromptTooLong() error {
	return fs.Errorf(syscall.E2BIG, "a prompt has at most %d MiB; put the rest in a file", MaxPrompt>>20)
}

// CheckPrompt returns a prompt without what editors add around it.
func CheckPrompt(text string) (string, error) {
	text = strings.TrimSpace(strings.ReplaceAll(strings.TrimPrefix(text, "\ufeff"), "\r\n", "\n"))
	switch {
	case text == "":
		return "", fs.Errorf(syscall.EINVAL, "the prompt is empty; say what the agent is to do")
	case len(text) > MaxPrompt:
		return "", PromptTooLong()
	case !utf8.ValidString(text) || strings.Contains(text, "\x00"):
		return "", fs.Errorf(syscall.EINVAL, "the prompt is not text; save it as UTF-8")
	}
	return text, nil
}

// A launch is all that starting a turn's job takes.
type launch struct {
	harness       catalog.Harness
	key           secret.Info
	script, stdin string
	timeout       time.Duration
}

// Prompt starts a turn, and returns at once. If the harness or its key is
// missing, the error comes with a turn that has ended so.
func (s *Session) Prompt(text string, asked Options) (*Turn, error) {
	text, err := CheckPrompt(text)
	if err != nil {
		return nil, err
	}
	s.team.mu.Lock()
	defer s.team.mu.Unlock()
	l, turn, err := s.admit(text, asked)
	if err != nil {
		return turn, err
	}
	s.Options.Harness, s.Options.Model = l.harness.ID, cmp.Or(asked.Model, s.Options.Model)
	turn = s.begin(text, s.options(asked))
	turn.tools = l.harness.Tools
	if err := s.save(); err != nil {
		s.fail(err)
		return turn, err
	}
	s.team.service.spawn(func() {
		j, err := turn.start(l)
		turn.conduct(j, l.harness.Parser, err)
	})
	return turn, nil
}

// Admit fails as Prompt would whatever the text, for a caller who can report a
// failure only before all of that has come.
func (s *Session) Admit() error {
	s.team.mu.Lock()
	defer s.team.mu.Unlock()
	_, _, err := s.admit("", Options{})
	return err
}

func (s *Session) admit(text string, asked Options) (launch, *Turn, error) {
	if err := cmp.Or(s.checkIdle(), s.checkOptions(asked), s.checkRoom(), s.team.box.CheckRunnable(), s.team.journal.open()); err != nil {
		return launch{}, nil, err
	}
	options := s.options(asked)
	l, err := s.plan(text, options)
	if err == nil {
		return l, nil, nil
	}
	turn := s.begin(text, options)
	s.fail(err)
	return l, turn, err
}

func (s *Session) plan(text string, options Options) (l launch, err error) {
	h, err := s.team.service.Catalog.Get(options.Harness)
	if err != nil {
		return l, err
	}
	settings := s.team.box.Info().Settings
	policy := guard.Policy(settings.Agent.Policy)
	if !h.Hook && (settings.Agent.Ask || policy.DenyNetwork || len(policy.DeniedTools)+len(policy.DeniedCommands) > 0) {
		return l, fs.Errorf(syscall.ENOTSUP, "the harness %s has no hook, so it can follow neither a security policy nor approval=ask; lift those, or use another", h.ID)
	}
	if l.key, err = s.team.key(h); err != nil {
		return l, err
	}
	address := h.URL
	for _, pair := range settings.Env {
		if value, ok := strings.CutPrefix(pair, h.URLVariable+"="); ok && value != "" {
			address = strings.TrimRight(value, "/")
		}
	}
	l.harness, l.timeout = h, options.Timeout
	l.script, l.stdin, err = h.Script(catalog.Turn{Session: s.name, Prompt: text, Model: options.Model, SystemPrompt: settings.Agent.SystemPrompt,
		Resume: s.Resume, Key: l.key.Placeholder, URL: address,
		DeniedTools: policy.Tools(h.Tools), DeniedCommands: policy.Commands(), DeniedFiles: policy.Files()})
	return l, err
}

func (t *Team) key(h catalog.Harness) (secret.Info, error) {
	if h.Secret == "" {
		return secret.Info{}, nil
	}
	secrets := t.service.Secrets.Of(t.box).List()
	at := slices.IndexFunc(secrets, func(info secret.Info) bool { return info.Name == h.Secret && info.HasValue })
	if at < 0 {
		return secret.Info{}, fs.Errorf(syscall.ENOEXEC, "%s needs the secret %s; write the key to %s/secrets/%[2]s, or pipe it to harness secret %[2]s %[4]s",
			h.ID, h.Secret, t.box.Name(), cmp.Or(strings.Join(h.Info().Hosts(nil), ""), "HOST"))
	}
	return secrets[at], nil
}

// begin makes a turn the session's, and tells of it.
func (s *Session) begin(text string, options Options) *Turn {
	var events []wire.Event
	if s.Turns == 0 {
		events = append(events, wire.Event{Type: wire.SessionStarted})
	}
	s.Turns, s.Reply, s.Failure = s.Turns+1, "", ""
	s.Run = &run{ID: newID("turn"), Subject: subjectOf(text), Began: time.Now(), MaxCalls: options.MaxTurns}
	turn := s.newTurn()
	if err := s.emit(append(events, wire.Event{Type: wire.TurnStarted, Message: wire.EventMessage{Content: wire.Text(text)}})...); err != nil {
		turn.stop(err)
	}
	return turn
}

// fail ends a turn whose agent never ran, and so has nothing to commit.
func (s *Session) fail(err error) {
	s.conclude(err)
	s.end("", nil)
}

func subjectOf(prompt string) string {
	return transcript.Clip(strings.Join(strings.Fields(prompt), " "), 72)
}

// start readies the guest, and starts the turn's job.
func (t *Turn) start(l launch) (*job.Job, error) {
	team := t.session.team
	if hosts := l.harness.Info().Hosts(nil); l.key.HasValue && len(l.key.Hosts) == 0 && hosts != nil {
		if err := team.service.Secrets.Of(team.box).Set(t.going, l.key.Name, hosts, nil); err != nil {
			return nil, err
		}
	}
	if err := cmp.Or(team.install(t.going, l.harness, t.report), context.Cause(t.going)); err != nil {
		return nil, err
	}
	if team.box.Info().Shape.User != "" {
		if err := team.box.HandOver(t.going, catalog.SessionDir(t.session.Name()), false); err != nil {
			return nil, err
		}
	}
	j, err := team.box.NewJob(t.ID)
	if err != nil {
		return nil, err
	}
	if err = errors.Join(j.SetInput(job.Cmd, []byte(l.script)), j.SetInput(job.Stdin, []byte(l.stdin))); err == nil {
		err = team.box.StartJob(j, job.Options{Timeout: l.timeout, By: "agent:" + t.session.Name()})
	}
	if err != nil {
		team.box.RemoveJob(j)
		return nil, err
	}
	return j, nil
}

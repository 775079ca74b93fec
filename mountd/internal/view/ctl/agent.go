package ctl

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/kballard/go-shellquote"

	"harness/mountd/internal/feature/agent"
	"harness/mountd/internal/feature/outside"
	"harness/mountd/wire"
)

const agentKeys = "harness, model, system, approval, deny-tool, deny-command, network and guards"

// WithAgents adds to a sandbox's commands those that concern its agents.
func (t Target) WithAgents(team *agent.Team) Target {
	t.verbs = slices.Concat(t.verbs, verbs{
		{usage: "agent KEY=VALUE…", least: 1, most: -1, run: func(ctx context.Context, c call) error {
			settings, err := parseSettings(c.words)
			var change wire.AgentSettings
			for _, s := range settings {
				if known, err := s.applyToAgent(&change); err != nil {
					return err
				} else if !known {
					return c.misuse("unknown key " + excerpt(s.key) + "; the keys are " + agentKeys)
				}
			}
			if err != nil {
				return err
			}
			return team.Configure(ctx, change)
		}},
		{usage: "session SESSION", least: 1, most: 1, run: func(_ context.Context, c call) error {
			_, err := team.Make(c.words[0])
			return err
		}},
	})
	return t
}

// none stands for an empty value, which a word cannot have.
const none = "none"

func (s setting) applyToAgent(change *wire.AgentSettings) (known bool, err error) {
	policy, text, items := &change.SecurityPolicy, s.value, strings.FieldsFunc(s.value, func(r rune) bool { return r == ',' || r == ' ' })
	if text == none {
		text, items = "", nil
	}
	// An empty list clears a setting, where a nil one leaves it.
	add := func(list []string, more ...string) []string { return append(append([]string{}, list...), more...) }
	switch s.key {
	case "harness":
		change.Harness = &text
	case "model":
		change.Model = &text
	case "system":
		change.SystemPrompt = &text
	case "approval":
		policy.Approval = &s.value
	case "deny-tool":
		policy.DeniedTools = add(policy.DeniedTools, items...)
	case "deny-command":
		if policy.DeniedBashPatterns = add(policy.DeniedBashPatterns); text != "" {
			policy.DeniedBashPatterns = append(policy.DeniedBashPatterns, text)
		}
	case "network":
		on, err := parseSwitch(s.value)
		policy.DenyNetwork = new(!on)
		return true, err
	case "guards":
		policy.CredentialGuards = add(policy.CredentialGuards, items...)
	default:
		return false, nil
	}
	return true, nil
}

// applyAll gives a new sandbox its settings, its agents' among them.
func applyAll(plan *outside.Plan, settings []setting) error {
	var change wire.AgentSettings
	for _, s := range settings {
		known, err := s.applyToAgent(&change)
		if !known {
			err = s.applyTo(plan)
		}
		if err != nil {
			return err
		}
	}
	return agent.Plan(&plan.Order, change)
}

// DescribeAgents returns the line of a sandbox's ctl that would set up its agents as they are.
func DescribeAgents(team *agent.Team) string {
	settings := team.Settings()
	policy := settings.SecurityPolicy
	words := []string{"harness=" + *settings.Harness, "approval=" + *policy.Approval}
	add := func(key string, values ...string) {
		for _, value := range values {
			if value != "" {
				words = append(words, key+"="+shellquote.Join(value))
			}
		}
	}
	add("model", *settings.Model)
	add("deny-tool", policy.DeniedTools...)
	add("deny-command", policy.DeniedBashPatterns...)
	if *policy.DenyNetwork {
		add("network", "off")
	}
	if add("guards", strings.Join(policy.CredentialGuards, ",")); len(policy.CredentialGuards) == 0 {
		add("guards", "off")
	}
	return "agent " + strings.Join(words, " ") + "\n"
}

// Session returns the commands of an agent's session.
func Session(s *agent.Session) Target {
	answer := func(name string, allow bool) verb {
		return verb{usage: name + " [REQUEST]", most: 1, run: func(_ context.Context, c call) error { return s.Answer(c.word(0), allow) }}
	}
	return Target{report: s.Report, verbs: verbs{
		{usage: "set [harness=ID] [model=NAME] [max_turns=N] [timeout=TIME]", least: 1, most: -1, run: func(_ context.Context, c call) error {
			options, err := c.sessionOptions()
			if err != nil {
				return err
			}
			return s.Set(options)
		}},
		answer("allow", true),
		answer("deny", false),
		plain("cancel", func(context.Context) error { return s.Cancel() }),
	}}
}

func (c call) sessionOptions() (options agent.Options, err error) {
	words := c.words
	if len(words) == 2 && !strings.Contains(words[0]+words[1], "=") { // as a sandbox's set is written
		words = []string{words[0] + "=" + words[1]}
	}
	settings, err := parseSettings(words)
	for _, s := range settings {
		switch s.key {
		case "harness":
			options.Harness = s.value
		case "model":
			options.Model = s.value
		case "max_turns":
			options.MaxTurns, err = parseCount(s.value)
		case "timeout":
			options.Timeout, err = ParseDuration(s.value)
		default:
			err = c.misuse("unknown key " + excerpt(s.key))
		}
		if err != nil {
			break
		}
	}
	return options, err
}

// SessionStatus returns the text of a session's status file.
func SessionStatus(s wire.AgentSession) string {
	return strings.TrimSpace(s.Status+" "+s.RequestID+OneLine(s.Error)) + "\n"
}

// DescribeSession returns the text of a session's ctl.
func DescribeSession(s wire.AgentSession) string {
	text := fmt.Sprintf("harness %s\nturns %d\nstatus %s", OneLine(s.Harness), s.Turns, SessionStatus(s))
	if s.Model != "" {
		text += "model " + OneLine(s.Model) + "\n"
	}
	return text
}

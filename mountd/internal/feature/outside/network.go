package outside

import (
	"context"

	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/feature/egress"
)

// Policy returns the network policy that holds for a sandbox.
func (w *World) Policy(s sandbox.Handle) egress.Policy { return w.policyOf(s.Info().Settings) }

func (w *World) policyOf(settings sandbox.Settings) egress.Policy {
	if settings.Net == "" {
		return w.config.Net
	}
	policy, err := egress.ParsePolicy(settings.Net)
	if err != nil {
		return egress.Policy{Mode: egress.None}
	}
	return policy
}

func (w *World) applyPolicy(s sandbox.Handle) *egress.Network {
	t := w.tiesOf(s)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.network.SetPolicy(w.Policy(s))
	return t.network
}

// SetPolicy replaces a sandbox's policy, and cuts what it forbids.
func (w *World) SetPolicy(ctx context.Context, s *sandbox.Sandbox, text string) error {
	return w.editPolicy(ctx, s, []string{text}, func(_ egress.Policy, text string) (egress.Policy, error) { return egress.ParsePolicy(text) })
}

// Allow adds rules to a sandbox's policy: all of them, or none.
func (w *World) Allow(ctx context.Context, s *sandbox.Sandbox, rules []string) error {
	return w.editPolicy(ctx, s, rules, withRule(egress.Policy.Allowing))
}

// Deny is the opposite of Allow.
func (w *World) Deny(ctx context.Context, s *sandbox.Sandbox, rules []string) error {
	return w.editPolicy(ctx, s, rules, withRule(egress.Policy.Denying))
}

type policyEdit func(egress.Policy, string) (egress.Policy, error)

func withRule(add func(egress.Policy, egress.Rule) (egress.Policy, error)) policyEdit {
	return func(policy egress.Policy, text string) (egress.Policy, error) {
		rule, err := egress.ParseRule(text)
		if err != nil {
			return policy, err
		}
		return add(policy, rule)
	}
}

func (w *World) editPolicy(ctx context.Context, s *sandbox.Sandbox, texts []string, edit policyEdit) error {
	err := s.Configure(ctx, func(settings *sandbox.Settings) (err error) {
		policy := w.policyOf(*settings)
		for _, text := range texts {
			if policy, err = edit(policy, text); err != nil {
				return err
			}
		}
		settings.Net = policy.String()
		return nil
	})
	if err == nil {
		w.applyPolicy(s)
	}
	return err
}

// Netlog returns what a sandbox's guest has tried lately, oldest first.
func (w *World) Netlog(s *sandbox.Sandbox) []egress.Entry {
	w.mu.Lock()
	t := w.ties[s]
	w.mu.Unlock()
	if t == nil {
		return nil
	}
	return t.network.Log()
}

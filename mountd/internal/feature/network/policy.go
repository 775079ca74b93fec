package network

import (
	"context"

	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/feature/egress"
)

// Policy returns the network policy that holds for a sandbox.
func (v *Service) Policy(s sandbox.Handle) egress.Policy { return v.PolicyOf(s.Info().Settings) }

// PolicyOf returns the one that would hold for a sandbox with these settings.
func (v *Service) PolicyOf(settings sandbox.Settings) egress.Policy {
	if settings.Net == "" {
		return v.usual
	}
	policy, err := egress.ParsePolicy(settings.Net)
	if err != nil {
		return egress.Policy{Mode: egress.None}
	}
	return policy
}

// Enforce makes a sandbox's network follow its settings, and cuts what they forbid.
func (v *Service) Enforce(s sandbox.Handle) {
	e := v.endpointsOf(s)
	e.mu.Lock()
	defer e.mu.Unlock()
	e.network.SetPolicy(v.Policy(s))
}

// AddRules adds rules to a sandbox's policy, with Policy.Allowing or Policy.Denying: all of them, or none.
func (v *Service) AddRules(ctx context.Context, s *sandbox.Sandbox, rules []string, add func(egress.Policy, egress.Rule) (egress.Policy, error)) error {
	err := s.Configure(ctx, func(settings *sandbox.Settings) error {
		policy := v.PolicyOf(*settings)
		for _, text := range rules {
			rule, err := egress.ParseRule(text)
			if err == nil {
				policy, err = add(policy, rule)
			}
			if err != nil {
				return err
			}
		}
		settings.Net = policy.String()
		return nil
	})
	if err == nil {
		v.Enforce(s)
	}
	return err
}

// Log returns what a sandbox's guest has tried lately, oldest first.
func (v *Service) Log(s *sandbox.Sandbox) []egress.Entry {
	v.mu.Lock()
	e := v.endpoints[s]
	v.mu.Unlock()
	if e == nil {
		return nil
	}
	return e.network.Log()
}

package agent

import (
	"cmp"
	"slices"
	"strings"
	"syscall"
	"time"

	"harness/fs"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/feature/agent/catalog"
	"harness/mountd/internal/feature/agent/guard"
	"harness/mountd/internal/lazy"
	"harness/mountd/wire"
)

// idleTime is after how long a sandbox that was made for an agent pauses.
const idleTime = 10 * time.Minute

const maxSystemPrompt = 256 << 10

func harnessID(typed string) string { return strings.ToLower(strings.TrimSpace(typed)) }

var modelPattern = lazy.Regexp(`^(\w[\w.:/@\[\]+-]{0,199})?$`)

func checkModel(model string) error {
	if !modelPattern().MatchString(model) {
		return fs.Errorf(syscall.EINVAL, "%.80q is not a model's name; give it as the agent's --model takes it", model)
	}
	return nil
}

// CheckHarness says why a harness cannot be used. The empty name is the default's.
func (v *Service) CheckHarness(typed string) error {
	if typed == "" {
		return nil
	}
	_, err := v.Catalog.Get(harnessID(typed))
	return err
}

// Harness returns that of the sessions that name none.
func (t *Team) Harness() string {
	info := t.box.Info()
	if id := info.Settings.Agent.Harness; id != "" || len(info.Shape.Capabilities) == 0 {
		return cmp.Or(id, catalog.Default)
	}
	ids := t.service.Catalog.IDs()
	if at := slices.IndexFunc(ids, info.Shape.Has); at >= 0 {
		return ids[at]
	}
	return catalog.Default
}

// Apply changes a sandbox's settings. Once they are stored the hook follows them
// at once, and an agent's own rules from its next turn.
func (v *Service) Apply(settings *sandbox.Agent, change wire.AgentSettings) error {
	if change.Harness != nil {
		if err := v.CheckHarness(*change.Harness); err != nil {
			return err
		}
	}
	return apply(settings, change)
}

// Plan gives a new sandbox settings. With a harness it is made from a template
// that has that, and pauses when idle.
func (v *Service) Plan(order *sandbox.Order, change wire.AgentSettings) error {
	if err := v.Apply(&order.Settings.Agent, change); err != nil || change.Harness == nil {
		return err
	}
	order.Shape.Capabilities = append(order.Shape.Capabilities, order.Settings.Agent.Harness)
	order.Settings.Idle = cmp.Or(order.Settings.Idle, idleTime)
	return nil
}

func setIfGiven[T any](target, given *T) {
	if given != nil {
		*target = *given
	}
}

func apply(a *sandbox.Agent, change wire.AgentSettings) (err error) {
	setIfGiven(&a.Harness, change.Harness)
	setIfGiven(&a.Model, change.Model)
	setIfGiven(&a.SystemPrompt, change.SystemPrompt)
	if a.Harness = harnessID(a.Harness); len(a.SystemPrompt) > maxSystemPrompt || strings.Contains(a.SystemPrompt, "\x00") {
		return fs.Errorf(syscall.EINVAL, "a system prompt is a text of at most %d KiB", maxSystemPrompt>>10)
	}
	policy, asked := guard.Policy(a.Policy), change.SecurityPolicy
	setIfGiven(&policy.DenyNetwork, asked.DenyNetwork)
	if asked.DeniedTools != nil {
		policy.DeniedTools = asked.DeniedTools
	}
	if asked.DeniedBashPatterns != nil {
		policy.DeniedCommands = asked.DeniedBashPatterns
	}
	if asked.CredentialGuards != nil {
		policy, err = policy.Guarding(asked.CredentialGuards)
	}
	if a.Policy = sandbox.Policy(policy); asked.Approval != nil {
		approval := strings.ToLower(*asked.Approval)
		if a.Ask = approval == "ask"; !a.Ask && approval != "auto" {
			return fs.Errorf(syscall.EINVAL, "approval is %.40q, and must be ask or auto", approval)
		}
	}
	return cmp.Or(err, policy.Check(), checkModel(a.Model))
}

// Settings returns all of the sandbox's.
func (t *Team) Settings() wire.AgentSettings {
	a, approval := t.box.Info().Settings.Agent, "auto"
	if a.Ask {
		approval = "ask"
	}
	return wire.AgentSettings{Harness: new(t.Harness()), Model: &a.Model, SystemPrompt: &a.SystemPrompt, SecurityPolicy: wire.SecurityPolicy{
		DeniedTools: append([]string{}, a.Policy.DeniedTools...), DeniedBashPatterns: append([]string{}, a.Policy.DeniedCommands...),
		DenyNetwork: &a.Policy.DenyNetwork, CredentialGuards: append([]string{}, guard.Policy(a.Policy).Guards()...), Approval: &approval}}
}

package ops

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"syscall"

	"github.com/kballard/go-shellquote"

	"harness/fs"
	"harness/mountd/wire"
)

// agentKeys say how a sandbox runs coding agents. An empty value clears one.
// Whoever makes a sandbox may choose them, but only an unlimited caller may
// change them, as they hold an agent in.
func agentKeys() []key {
	keys := []key{
		{name: "harness", help: "run the coding agent `ID` in it", apply: given(func(d *draft) **string { return &d.agent.Harness })},
		{name: "model", help: "have its agents use the model `NAME`", usual: "the agent's", apply: given(func(d *draft) **string { return &d.agent.Model })},
		{name: "system", help: "give its agents the standing instructions `TEXT`", apply: given(func(d *draft) **string { return &d.agent.SystemPrompt })},
		{name: "approval", help: "with `MODE` ask, every tool call waits for your answer", usual: "auto",
			apply: given(func(d *draft) **string { return &d.agent.SecurityPolicy.Approval })},
		{name: "deny-tool", kind: wire.ListKey, help: "deny its agents the tools `A,B`, such as WebFetch",
			apply: replacing(func(d *draft) *[]string { return &d.agent.SecurityPolicy.DeniedTools })},
		{name: "deny-command", kind: wire.RepeatedKey, help: "deny its agents commands like `PATTERN`; may be repeated",
			apply: replacing(func(d *draft) *[]string { return &d.agent.SecurityPolicy.DeniedBashPatterns })},
		{name: "network", kind: wire.SwitchKey, flag: "no-network", help: "deny its agents the tools and commands that use the network",
			instead: "to cut the guest off, use set net none; to deny only its agents' tools the network, use the ctl line agent network=off, or harness agent --no-network",
			apply: func(d *draft, value string) error {
				if value == "" { // to clear it would open the network to one who wrote none
					return fs.Errorf(syscall.EINVAL, "give on or off, for the agents' tools; to cut the guest off, give net none")
				}
				on, err := parseSwitch(value)
				d.agent.SecurityPolicy.DenyNetwork = new(!on)
				return err
			}},
		{name: "guards", kind: wire.ListKey, help: "keep only the credential guards `A,B`, or turn them off", usual: "on",
			apply: replacing(func(d *draft) *[]string { return (*[]string)(&d.agent.SecurityPolicy.CredentialGuards) })},
	}
	for i, k := range keys {
		keys[i].use, keys[i].open, keys[i].value = atCreate|byAgent, atCreate, agentValue(k.name)
		if k.instead == "" {
			keys[i].use |= bySet
		}
	}
	return append(keys, key{name: "agent", show: always(func(s *shown) string { return agentWords(s.team().Settings()) })})
}

func agentValue(name string) func(*shown) []string {
	return func(s *shown) []string {
		values := slices.DeleteFunc(agentKeysOf(s.team().Settings())[name], func(value string) bool { return value == "" })
		if name == "guards" && len(values) == 0 {
			return []string{"off"}
		}
		return values
	}
}

// withNoneEmpty reads keys as people write them: to a key of the agents, "none" is the empty value.
func withNoneEmpty(typed wire.Keys) wire.Keys {
	keys := maps.Clone(typed)
	for _, k := range agentKeys() {
		if values, isGiven := keys[k.name]; isGiven {
			keys[k.name] = describeAll(values, func(value string) string { return when(value != "none", value) })
		}
	}
	return keys
}

func given(field func(*draft) **string) func(*draft, string) error {
	return func(d *draft, value string) error {
		*field(d) = &value
		return nil
	}
}

// replacing makes the values of one request replace a list, which nil would leave as it is.
func replacing(field func(*draft) *[]string) func(*draft, string) error {
	return func(d *draft, value string) error {
		*field(d) = append(append([]string{}, *field(d)...), unlessEmpty(value)...)
		return nil
	}
}

// agentKeysOf spells typed settings as keys.
func agentKeysOf(settings wire.AgentSettings) wire.Keys {
	keys, policy := wire.Keys{}, settings.SecurityPolicy
	for name, value := range map[string]*string{"harness": settings.Harness, "model": settings.Model, "system": settings.SystemPrompt, "approval": policy.Approval} {
		if value != nil {
			keys.Add(name, *value)
		}
	}
	for name, list := range map[string][]string{"deny-tool": policy.DeniedTools, "deny-command": policy.DeniedBashPatterns, "guards": policy.CredentialGuards} {
		if list != nil {
			keys.Add(name, append([]string{""}, list...)...)
		}
	}
	if policy.DenyNetwork != nil {
		keys.Add("network", cmp.Or(when(*policy.DenyNetwork, "off"), "on"))
	}
	return keys
}

// agentWords would set up agents as they are, but for the system prompt, which may be long.
func agentWords(settings wire.AgentSettings) string {
	var words []string
	add := func(key string, values ...string) {
		for _, value := range values {
			words = append(words, unlessEmpty(when(value != "", key+"="+shellquote.Join(value)))...)
		}
	}
	policy := settings.SecurityPolicy
	add("harness", *settings.Harness)
	add("approval", *policy.Approval)
	add("model", *settings.Model)
	add("deny-tool", policy.DeniedTools...)
	add("deny-command", policy.DeniedBashPatterns...)
	add("network", when(*policy.DenyNetwork, "off"))
	add("guards", cmp.Or(strings.Join(policy.CredentialGuards, ","), "off"))
	return strings.Join(words, " ")
}

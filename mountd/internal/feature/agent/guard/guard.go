// Package guard judges an agent's tool calls by a security policy.
//
// It reads the text of a call and runs nothing. That stops an agent that errs
// or was talked into something, not one that sets out to hide what it does.
package guard

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"harness/fs"
)

// A Policy says which calls are refused. The zero value has every credential guard on.
type Policy struct {
	DeniedTools    []string
	DeniedCommands []string
	DenyNetwork    bool
	Unguarded      []string // the credential guards that are off
}

const (
	maxRules      = 200
	maxRuleLength = 500
)

// Check refuses a policy that cannot be followed.
func (p Policy) Check() error {
	rules := slices.Concat(p.DeniedTools, p.DeniedCommands)
	if len(rules) > maxRules {
		return fs.Errorf(syscall.E2BIG, "a policy denies at most %d tools and commands", maxRules)
	}
	for _, rule := range rules {
		if strings.TrimSpace(rule) == "" || len(rule) > maxRuleLength || strings.ContainsFunc(rule, func(r rune) bool { return r < ' ' || r == 0x7f }) {
			return fs.Errorf(syscall.EINVAL, "%.40q cannot be denied; give one line of 1 to %d bytes", rule, maxRuleLength)
		}
	}
	for _, tool := range p.DeniedTools {
		if !toolName.MatchString(tool) {
			return fs.Errorf(syscall.EINVAL, "%.40q is not a tool's name; give one such as WebFetch, and deny a command as a command", tool)
		}
	}
	for _, pattern := range p.DeniedCommands {
		if _, err := regexp.Compile(expression(pattern)); err != nil {
			return fs.Errorf(syscall.EINVAL, "the denied command %.80q reads as a regular expression, and is a bad one: %w", pattern, err)
		}
	}
	return nil
}

var toolName = regexp.MustCompile(`^[\w.-]+$`)

// A Call is what an agent asks its hook about.
type Call struct {
	Tool  string          `json:"tool_name"`
	Input json.RawMessage `json:"tool_input"`
}

// Judge returns why a call is refused, or "".
func (p Policy) Judge(tools Tools, call Call) string {
	if slices.ContainsFunc(p.Tools(tools), func(denied string) bool { return strings.EqualFold(denied, call.Tool) }) {
		return "the tool " + call.Tool + " is denied"
	}
	commands, places, err := call.subjects(tools.Kind(call.Tool))
	if err != nil {
		return "the call's input is not a JSON object"
	}
	for _, command := range commands {
		if why := p.judgeCommand(command); why != "" {
			return why
		}
	}
	for _, g := range p.guards() {
		if g.place != nil && slices.ContainsFunc(slices.Concat(places, commands), func(text string) bool { return g.place.MatchString(plain(text)) }) {
			return g.refusal()
		}
	}
	return ""
}

func (p Policy) judgeCommand(typed string) string {
	command := plain(typed)
	for _, pattern := range p.DeniedCommands {
		denied, err := regexp.Compile(expression(pattern))
		if err != nil || denied.MatchString(command) || denied.MatchString(typed) {
			return fmt.Sprintf("commands like %q are denied", pattern)
		}
	}
	if p.DenyNetwork && networkCommand.MatchString(command) {
		return "the network is denied"
	}
	for _, g := range p.guards() {
		if g.command != nil && g.command.MatchString(command) {
			return g.refusal()
		}
	}
	return ""
}

var (
	blanks    = regexp.MustCompile(`[ \t]+`)
	templates = regexp.MustCompile(`\.env\.(example|sample|template|dist)\b`)
)

// plain undoes quoting and spacing, and hides the names that only look secret.
func plain(command string) string {
	command = strings.NewReplacer("\\\n", "", `\`, "", `"`, "", `'`, "", "/./", "/").Replace(command)
	return templates.ReplaceAllString(blanks.ReplaceAllString(command, " "), "template")
}

var (
	placeKey    = regexp.MustCompile(`(?i)path|file|dir|url|glob|include`)
	patchedFile = regexp.MustCompile(`(?m)^\*\*\* (?:\w+ File|Move to): (.*)$`)
)

// subjects returns the commands in a call, and the paths and addresses. What a
// tool writes into a file is neither.
func (c Call) subjects(kind string) (commands, places []string, err error) {
	var input map[string]json.RawMessage
	if err := json.Unmarshal(c.Input, &input); err != nil {
		return nil, nil, err
	}
	for _, key := range slices.Sorted(maps.Keys(input)) {
		texts := []string{""}
		if json.Unmarshal(input[key], &texts[0]) != nil {
			_ = json.Unmarshal(input[key], &texts) // other types hold no text
		}
		switch text := strings.Join(texts, " "); {
		case kind == FileChange && strings.Contains(text, "*** Begin Patch") && !placeKey.MatchString(key):
			for _, match := range patchedFile.FindAllStringSubmatch(text, -1) {
				places = append(places, match[1])
			}
		case key == "command" || key == "cmd" || key == "chars":
			commands = append(commands, text)
		case kind == Web || placeKey.MatchString(key):
			places = append(places, text)
		}
	}
	return commands, places, nil
}

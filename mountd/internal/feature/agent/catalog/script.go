package catalog

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"text/template"
	"time"

	"harness/fs"
)

// HookTime is how long the hook waits for an answer before it refuses. Agents
// let a call through when its hook runs out of time, and some give it only 10 minutes.
const HookTime = 9 * time.Minute

// maxArgument is what Linux takes, less room for a flag.
const maxArgument = 127 << 10

// A Turn is what a harness's templates see.
type Turn struct {
	Session, Prompt, Model, SystemPrompt string
	Resume                               string // the conversation's ID; empty in its first turn
	Key                                  string // the placeholder of the secret
	URL                                  string // of the model's API

	DeniedTools, DeniedCommands, DeniedFiles []string

	// Script sets these: the session's folder, the config folder in it, and the hook's command.
	Home, ConfigDir, Hook string
}

// SessionDir returns the guest's folder of a session.
func SessionDir(session string) string { return "/var/lib/harness/agents/" + session }

// hookScript refuses unless the daemon answers allow in time.
const hookScript = `if command -v curl >/dev/null; then
	said=$(curl -qsS --noproxy '*' -m %[1]d -H Expect: --data-binary @- "$url" 2>&1)
else
	call=$(mktemp) && cat >"$call" && said=$(http_proxy= timeout %[1]d wget -q -O - --post-file "$call" "$url" 2>&1)
	rm -f "$call"
fi
[ "$said" != allow ] || exit 0
echo "harness refused this call: ${said:-the daemon did not answer}" >&2
exit 2
`

const needsClient = `command -v curl >/dev/null || command -v wget >/dev/null ||
	{ echo "the agent's hook needs curl or wget, and the image has neither" >&2; exit 127; }
`

// Script returns an sh script that sets the agent up and runs one turn, and its stdin.
func (h Harness) Script(t Turn) (script, stdin string, err error) {
	t.Home = SessionDir(t.Session)
	hook := path.Join(t.Home, "hook")
	// An agent takes any other failure of its hook for consent.
	t.ConfigDir, t.Hook = path.Join(t.Home, h.ConfigDir), "sh "+hook+" || exit 2"
	s := scriptWriter{turn: t}
	s.WriteString("set -e\n")
	if h.Hook {
		s.WriteString(needsClient)
	}
	s.line("mkdir", "-p", t.ConfigDir)
	fmt.Fprintf(&s, "{ echo \"url=$HARNESS_URL/sandboxes/self/agents/%s/check\"; printf %%s %s; } >%s\n",
		t.Session, quote(fmt.Sprintf(hookScript, int(HookTime.Seconds()))), hook)
	for _, name := range slices.Sorted(maps.Keys(h.Files)) {
		s.file(name, s.render(h.Files[name]))
	}
	if h.SystemPromptFile != "" {
		s.file(h.SystemPromptFile, t.SystemPrompt)
	}
	for _, name := range slices.Sorted(maps.Keys(h.Env)) {
		s.line("export", name+"="+s.render(h.Env[name]))
	}
	if len(h.Install.NPM) > 0 {
		s.WriteString("PATH=" + h.binDir() + ":$PATH\n")
	}
	s.line(append([]string{"exec"}, s.command(h)...)...)
	if len(h.PromptFlag) == 0 {
		return s.String(), t.Prompt, s.err
	}
	if len(t.Prompt) > maxArgument {
		return "", "", fs.Errorf(syscall.E2BIG, "%s takes a prompt of at most %d KiB; put the rest in a file", h.ID, maxArgument>>10)
	}
	return s.String(), "", s.err
}

type scriptWriter struct {
	strings.Builder
	turn Turn
	err  error
}

func (s *scriptWriter) line(words ...string) { s.WriteString(quote(words...) + "\n") }

// quote always quotes, as a word may begin with #.
func quote(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	return strings.Join(quoted, " ")
}

func (s *scriptWriter) file(name, content string) {
	target := path.Join(s.turn.ConfigDir, name)
	if dir := path.Dir(target); dir != s.turn.ConfigDir {
		s.line("mkdir", "-p", dir)
	}
	s.WriteString("printf %s " + quote(content) + " >" + quote(target) + "\n")
}

func (s *scriptWriter) command(h Harness) []string {
	words := slices.Clone(h.Command)
	if s.turn.Model != "" {
		words = append(words, h.ModelFlag...)
	}
	if s.turn.Resume != "" {
		words = append(words, h.Resume...)
	}
	words = append(words, h.PromptFlag...)
	for i, word := range words {
		words[i] = s.render(word)
	}
	return words
}

func (s *scriptWriter) render(text string) string {
	var rendered strings.Builder
	parsed, err := template.New("template").Funcs(template.FuncMap{
		"json": func(text string) (string, error) {
			quoted, err := json.Marshal(text)
			return string(quoted), err
		},
		"regexp":   func(glob string) string { return strings.ReplaceAll(regexp.QuoteMeta(glob), `\*`, ".*") },
		"words":    strings.Fields,
		"contains": strings.Contains,
	}).Parse(text)
	if err == nil {
		err = parsed.Execute(&rendered, s.turn)
	}
	s.err = errors.Join(s.err, err)
	return rendered.String()
}

package catalog

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/BurntSushi/toml"
)

const awkward = "# it's \"$(exit 1)\" `x` \\ {{.Key}} %s é\n-"

func with(t *testing.T, text string) Catalog {
	c := Catalog{Dir: t.TempDir()}
	if err := os.WriteFile(filepath.Join(c.Dir, "mine.toml"), []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return c
}

// An agent passes over a config that it cannot read, and so over its hook.
func TestConfigsAreSoundWhateverThePolicy(t *testing.T) {
	all := Catalog{}.All()
	if len(all) != 5 {
		t.Fatalf("%v", Catalog{}.Describe())
	}
	for _, h := range all {
		for _, rules := range [][]string{nil, {`say "a*b" \`, "plain"}} {
			s := scriptWriter{turn: Turn{Hook: "the hook", DeniedTools: rules, DeniedCommands: rules, DeniedFiles: rules}}
			hooked := false
			for name, file := range h.Files {
				text := s.render(file)
				_, notTOML := toml.Decode(text, &struct{}{})
				if s.err != nil || strings.HasSuffix(name, ".json") && !json.Valid([]byte(text)) || strings.HasSuffix(name, ".toml") && notTOML != nil {
					t.Errorf("%s of %s: %v\n%s", name, h.ID, s.err, text)
				}
				hooked = hooked || strings.Contains(text, `"the hook"`)
			}
			if !hooked {
				t.Errorf("%s does not set its hook", h.ID)
			}
		}
	}
}

func TestTextStaysTextInTheScript(t *testing.T) {
	h, err := with(t, "\ufeffcommand = ['sh', '-c', 'cat \"$DIR/RULES\"; printf %s \"$0\"']\r\nprompt_flag = ['{{.Prompt}}']\r\n"+
		"system_prompt_file = 'RULES'\r\nenv.DIR = '{{.ConfigDir}}'\r\n").Get("mine")
	if err != nil {
		t.Fatal(err)
	}
	script, _, err := h.Script(Turn{Session: "s", Prompt: awkward, SystemPrompt: awkward})
	if err != nil {
		t.Fatal(err)
	}
	shell := exec.Command("sh", "-c", strings.ReplaceAll(script, SessionDir("s"), "."))
	shell.Dir = t.TempDir()
	if said, err := shell.CombinedOutput(); err != nil || string(said) != awkward+awkward {
		t.Errorf("%q, %v", said, err)
	}
}

func TestAFaultyHarnessIsNamedAndHidesNoOther(t *testing.T) {
	for text, cause := range map[string]string{
		"": "no command", "command = 'x'": "command", "command = ['x']\ncolour = 1": "colour", "command = ['x']\nparser = 'xml'": "xml",
		"command = ['{{.Promt}}']": "Promt", "command = ['x']\ninstall.npm = ['x']": "program", "command = ['x']\nenv.'A B' = ''": "A B",
	} {
		c := with(t, text)
		if _, err := c.Get("mine"); !errors.Is(err, syscall.ENOTSUP) || !strings.Contains(err.Error(), "mine.toml") || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q: %v", text, err)
		}
		if len(c.All()) != 5 || len(c.Describe()) != 6 {
			t.Errorf("%q changed the others", text)
		}
	}
}

// Package catalog holds the harnesses: what it takes to install a coding agent,
// set it up and run one turn of it. Each is a TOML file, built in or the user's.
// The user's are read at every use, so a change needs no restart.
package catalog

import (
	"embed"
	"errors"
	"fmt"
	iofs "io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/BurntSushi/toml"

	"harness/fs"
	"harness/mountd/internal/feature/agent/guard"
	"harness/mountd/internal/feature/agent/transcript"
	"harness/mountd/wire"
)

//go:embed builtin/*.toml
var builtin embed.FS

// A Harness describes one agent. The texts of Command, ModelFlag, Resume,
// PromptFlag, Env and Files are templates over a Turn.
type Harness struct {
	ID      string `toml:"-"`
	Label   string
	Install Install
	Parser  string

	Command    []string
	ModelFlag  []string `toml:"model_flag"`
	Resume     []string
	PromptFlag []string `toml:"prompt_flag"` // without it, the prompt is stdin
	Env        map[string]string

	ConfigDir        string            `toml:"config_dir"`
	SystemPromptFile string            `toml:"system_prompt_file"`
	Files            map[string]string // in the config folder

	Secret      string
	URL         string
	URLVariable string `toml:"url_variable"`

	Hook                   bool // it asks the hook before every tool call
	Tools                  guard.Tools
	MCP, Skills, Subagents bool
}

// A Catalog is the built-in harnesses and those in a folder, which hide their namesakes.
type Catalog struct{ Dir string }

// Default is the harness of a sandbox that names none.
const Default = "claude-code"

const extension = ".toml"

var (
	idPattern       = regexp.MustCompile(`^[a-z0-9][a-z0-9_-]{0,39}$`)
	variablePattern = regexp.MustCompile(`^[A-Za-z_]\w*$`)
)

// IDs lists the harnesses, whether or not their files are sound.
func (c Catalog) IDs() (ids []string) {
	ours, _ := builtin.ReadDir("builtin")
	theirs, _ := os.ReadDir(c.Dir) // there need be no such folder
	for _, entry := range slices.Concat(ours, theirs) {
		if id, ok := strings.CutSuffix(entry.Name(), extension); ok && idPattern.MatchString(id) {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// Get reads one harness.
func (c Catalog) Get(id string) (Harness, error) {
	if ids := c.IDs(); !slices.Contains(ids, id) {
		return Harness{}, fs.Errorf(syscall.ENOTSUP, "there is no harness %.40q; use one of %s, or add your own in the home's %s folder",
			id, strings.Join(ids, ", "), filepath.Base(c.Dir))
	}
	text, err := os.ReadFile(filepath.Join(c.Dir, id+extension))
	if errors.Is(err, iofs.ErrNotExist) {
		text, err = builtin.ReadFile("builtin/" + id + extension)
	}
	h := Harness{ID: id, Label: id, Parser: "text", ConfigDir: "."}
	if err == nil {
		err = h.decode(string(text))
	}
	if err != nil {
		return Harness{}, fs.Errorf(syscall.ENOTSUP, "the harness in %s cannot be used: %s", path.Join(filepath.Base(c.Dir), id+extension), err.Error())
	}
	return h, nil
}

func (h *Harness) decode(text string) error {
	described, err := toml.Decode(strings.ReplaceAll(text, "\r\n", "\n"), h)
	if err != nil {
		return err
	}
	if unknown := described.Undecoded(); len(unknown) > 0 {
		return fmt.Errorf("it has the unknown key %s", unknown[0])
	}
	if len(h.Command) == 0 {
		return errors.New("it has no command")
	}
	for name := range h.Env {
		if !variablePattern.MatchString(name) {
			return fmt.Errorf("%q cannot name a variable", name)
		}
	}
	if _, err := transcript.New(h.Parser); err != nil {
		return err
	}
	if err := h.Install.check(); err != nil {
		return err
	}
	_, _, err = h.Script(Turn{Model: "model", Resume: "conversation"})
	return err
}

// All returns the harnesses whose files are sound.
func (c Catalog) All() (all []Harness) {
	for _, id := range c.IDs() {
		if h, err := c.Get(id); err == nil {
			all = append(all, h)
		}
	}
	return all
}

// Describe tells of every harness, and why it cannot run here if it cannot.
func (c Catalog) Describe() (all []wire.HarnessInfo) {
	for _, id := range c.IDs() {
		h, err := c.Get(id)
		if err == nil {
			err = h.Install.Possible()
		}
		info := h.Info()
		if info.ID = id; err != nil {
			info.Problem = err.Error()
		}
		all = append(all, info)
	}
	return all
}

// Info tells a client what the harness needs.
func (h Harness) Info() wire.HarnessInfo {
	return wire.HarnessInfo{ID: h.ID, Label: h.Label, Secret: h.Secret, URL: h.URL, URLVariable: h.URLVariable}
}

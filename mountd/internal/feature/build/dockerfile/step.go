package dockerfile

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"github.com/moby/buildkit/frontend/dockerfile/parser"

	"harness/fs"
	"harness/mountd/internal/feature/build/copier"
)

// A Step is an instruction that changes files. With neither Run nor Copy it
// makes the folder Config.WorkDir.
type Step struct {
	Instruction
	Config Config
	Vars   []string // Config.Env and the arguments
	Run    *Run
	Copy   *Copy
	Fresh  bool // it runs even if it is cached
}

// A Run is a program and its arguments, or else a script with a #! line.
type Run struct {
	Args    []string
	Script  string
	Offline bool
	AtHome  bool `json:",omitempty"` // it starts in its user's home
}

// A Copy is a COPY or an ADD.
type Copy struct {
	From         *Stage `json:"-"` // nil for the context
	Sources      []string
	Inline       []Inline
	To           string // absolute; a slash at its end makes it a folder
	Chown, Chmod string
	Unpack       bool
	// HomeOf, if set, is a user, and To starts at their home.
	HomeOf string `json:",omitempty"`
}

// An Inline is a file from a heredoc.
type Inline struct{ Name, Text string }

func checkSupported(command instructions.Command, flags []string) error {
	var supported []string
	switch command.(type) {
	case *instructions.OnbuildCommand:
		return unsupported("ONBUILD is not supported; write the instruction in the Dockerfile that starts from this image")
	case *instructions.RunCommand:
		supported = []string{"--network=default", "--network=none"}
	case *instructions.CopyCommand, *instructions.AddCommand:
		supported = []string{"--from", "--chown", "--chmod", "--link"}
	default:
		return nil
	}
	for _, flag := range flags {
		if name, _, _ := strings.Cut(flag, "="); !slices.Contains(supported, name) && !slices.Contains(supported, flag) {
			return unsupported("%s %.80s is not supported; take it out", strings.ToUpper(command.Name()), flag)
		}
	}
	return nil
}

func (p *planner) apply(stage *Stage, command instructions.Command) (err error) {
	if err := p.fillIn(command, stage.vars); err != nil {
		return err
	}
	step := Step{Instruction: p.at(command.Location())}
	switch c := command.(type) {
	case *instructions.ArgCommand:
		stage.vars, err = p.declare(c, stage.vars)
		return err
	case *instructions.EnvCommand:
		return stage.setEnv(c.Env)
	case *instructions.UserCommand:
		stage.Config.User = c.User
		return nil
	case *instructions.ShellCommand:
		stage.Config.Shell = c.Shell
		return nil
	case *instructions.CmdCommand, *instructions.EntrypointCommand:
		if stage.IsBase {
			p.Unrun = append(p.Unrun, fmt.Sprintf("line %d: no sandbox runs %s; to have a server running, give the build a start command",
				step.Line, strings.ToUpper(c.Name())))
		}
		return nil
	case *instructions.LabelCommand, *instructions.MaintainerCommand, *instructions.ExposeCommand, *instructions.VolumeCommand,
		*instructions.StopSignalCommand, *instructions.HealthCheckCommand:
		return nil
	case *instructions.WorkdirCommand:
		stage.Config.WorkDir = stage.absolute(c.Path)
	case *instructions.RunCommand:
		step.Run, err = planRun(c, stage.Config.Shell)
	case *instructions.CopyCommand:
		if step.Copy, err = stage.planCopy(c.SourcesAndDest, c.Chown, c.Chmod); err == nil && c.From != "" {
			step.Copy.From, err = p.source(c.From, step.Instruction)
		}
	case *instructions.AddCommand:
		if step.Copy, err = stage.planCopy(c.SourcesAndDest, c.Chown, c.Chmod); err == nil {
			step.Copy.Unpack = true
		}
	default:
		return unsupported("%s is not supported", strings.ToUpper(command.Name()))
	}
	step.Config, step.Vars = stage.Config, stage.vars
	stage.Steps = append(stage.Steps, step)
	return err
}

// fillIn expands the variables in an instruction. Those of RUN are left to its shell.
func (p *planner) fillIn(command instructions.Command, vars []string) error {
	if _, isArg := command.(*instructions.ArgCommand); isArg {
		return nil // a default may use the argument before it
	}
	if c, ok := command.(instructions.SupportsSingleWordExpansion); ok {
		if err := c.Expand(func(word string) (string, error) { return p.expand(word, vars) }); err != nil {
			return err
		}
	}
	if c, ok := command.(instructions.SupportsSingleWordExpansionRaw); ok {
		return c.ExpandRaw(func(text string) (string, error) { return expandText(text, vars) })
	}
	return nil
}

func (s *Stage) setEnv(pairs instructions.KeyValuePairs) error {
	for _, pair := range pairs {
		if pair.Key == "" || strings.Contains(pair.Key, "=") {
			return fs.Errorf(syscall.EINVAL, "%.40q cannot name a variable", pair.Key)
		}
		s.Config.Env, s.vars = with(s.Config.Env, pair.Key, pair.Value), with(s.vars, pair.Key, pair.Value)
		if err := checkSize(s.vars); err != nil {
			return err
		}
	}
	return nil
}

func (s *Stage) absolute(name string) string {
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join("/", s.Config.WorkDir, name)
}

func planRun(c *instructions.RunCommand, shell []string) (*Run, error) {
	run := &Run{Args: c.CmdLine, Offline: instructions.GetNetwork(c) == instructions.NetworkNone}
	if len(run.Args) == 0 {
		return nil, fs.Errorf(syscall.EINVAL, "RUN has no command")
	}
	if !c.PrependShell {
		return run, nil
	}
	script := strings.Join(c.CmdLine, " ")
	if len(c.Files) == 1 && parser.MustParseHeredoc(script) != nil {
		// The heredoc is the whole command.
		script = c.Files[0].Data
		if c.Files[0].Chomp {
			script = parser.ChompHeredocContent(script)
		}
		if strings.HasPrefix(script, "#!") {
			run.Args, run.Script = nil, script
			return run, nil
		}
	} else {
		for _, heredoc := range c.Files {
			script += "\n" + heredoc.Data + heredoc.Name
		}
	}
	if shell == nil {
		shell = []string{"/bin/sh", "-c"}
	}
	run.Args = append(slices.Clone(shell), script)
	return run, nil
}

var remoteSource = regexp.MustCompile(`^((https?|git|ssh)://|git@[^/]+:)`)

func (s *Stage) planCopy(files instructions.SourcesAndDest, chown, chmod string) (*Copy, error) {
	if at := slices.IndexFunc(files.SourcePaths, remoteSource.MatchString); at >= 0 {
		return nil, unsupported("a URL as a source is not supported; fetch it with RUN")
	}
	if _, err := copier.ParseMode(chmod); err != nil {
		return nil, err
	}
	c := &Copy{Sources: files.SourcePaths, To: s.absolute(files.DestPath), Chown: chown, Chmod: chmod}
	if _, last := path.Split(files.DestPath); cmp.Or(last, ".") == "." && c.To != "/" {
		c.To += "/"
	}
	for _, content := range files.SourceContents {
		if !fs.ValidName(content.Path) {
			return nil, fs.Errorf(syscall.EINVAL, "the heredoc's name %.40q cannot name a file", content.Path)
		}
		c.Inline = append(c.Inline, Inline{content.Path, content.Data})
	}
	return c, nil
}

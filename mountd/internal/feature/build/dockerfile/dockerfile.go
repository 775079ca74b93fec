// Package dockerfile turns a Dockerfile into the steps that change files, with
// every variable filled in. It runs nothing, so all that it refuses is refused
// before the first step.
package dockerfile

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"unicode/utf8"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"github.com/moby/buildkit/frontend/dockerfile/parser"
	"github.com/moby/buildkit/frontend/dockerfile/shell"

	"harness/fs"
)

// A Config is what an image holds besides its files.
type Config struct {
	Env     []string // KEY=VALUE
	WorkDir string
	User    string
	Shell   []string // nil for /bin/sh -c
}

// Options say what to plan.
type Options struct {
	Target string // empty for the last stage
	Args   map[string]string
	// Image describes one that FROM or COPY --from names. It is told whether the result starts from it.
	Image func(name string, isBase bool) (Config, error)
}

// A Plan is the stages that the target needs, each after those that it needs.
type Plan struct {
	Stages []*Stage
	Notes  []string
	// Unrun has a note for each CMD and ENTRYPOINT of the result.
	Unrun []string
}

// A Stage is a FROM and what follows it, or an image that COPY --from names.
type Stage struct {
	Instruction
	Image  string // that it starts from, through Base if it has one
	IsBase bool   // of the result
	Base   *Stage
	Steps  []Step
	Config Config // at its end

	vars []string // Config.Env and the arguments
}

// An Instruction is a place in the Dockerfile.
type Instruction struct {
	Line int
	Text string // as it was written, so with no argument's value in it

	listed bool // in a Recipe, which has no lines
}

// Blame says where an error comes from.
func (i Instruction) Blame(err error) error {
	if _, blamed := errors.AsType[lineError](err); blamed || err == nil {
		return err
	}
	return lineError{i, err}
}

type lineError struct {
	Instruction
	err error
}

func (e lineError) Error() string {
	if e.listed {
		return fmt.Sprintf("%s: %v", e.Brief(), e.err)
	}
	return fmt.Sprintf("line %d, %s: %v", e.Line, e.Brief(), e.err)
}

func (e lineError) Unwrap() error { return e.err }

// Brief is the text on one short line.
func (i Instruction) Brief() string {
	const most = 100
	text := []rune(strings.Join(strings.Fields(i.Text), " "))
	if len(text) > most {
		return string(text[:most]) + "…"
	}
	return string(text)
}

func unsupported(format string, args ...any) error {
	return fs.Errorf(syscall.ENOTSUP, format, args...)
}

type planner struct {
	Options
	Plan
	lexer    *shell.Lex
	parsed   []instructions.Stage
	nodes    map[int]*parser.Node // by line
	globals  []string
	planned  map[int]*Stage // nil while it is being planned
	declared map[string]bool
}

// Parse plans a build.
func Parse(text []byte, options Options) (Plan, error) {
	p := &planner{Options: options, nodes: map[int]*parser.Node{}, planned: map[int]*Stage{}, declared: map[string]bool{}}
	globals, err := p.parse(text)
	if err != nil {
		return Plan{}, err
	}
	target := len(p.parsed) - 1
	if p.Target != "" {
		if target, _ = instructions.HasStage(p.parsed, p.Target); target < 0 {
			return Plan{}, fs.Errorf(syscall.ENOENT, "the Dockerfile has no stage %.80q; name one with FROM … AS NAME", p.Target)
		}
	}
	p.globals = platformArgs(p.parsed[target].Name)
	for _, command := range globals {
		if p.globals, err = p.declare(&command, p.globals); err != nil {
			return Plan{}, p.at(command.Location()).Blame(err)
		}
	}
	if _, err := p.stage(target, true); err != nil {
		return Plan{}, err
	}
	for _, name := range slices.Sorted(maps.Keys(p.Args)) {
		if !p.declared[name] && !isProxy(name) {
			p.Notes = append(p.Notes, fmt.Sprintf("no ARG of this build takes the argument %.80q", name))
		}
	}
	return p.Plan, nil
}

func (p *planner) parse(text []byte) (globals []instructions.ArgCommand, err error) {
	// The parser would leave carriage returns in heredocs, where they break scripts.
	text = bytes.ReplaceAll(bytes.TrimPrefix(text, []byte("\ufeff")), []byte("\r\n"), []byte("\n"))
	if bytes.IndexByte(text, 0) >= 0 {
		return nil, fs.Errorf(syscall.EINVAL, "the Dockerfile has a NUL byte; save it as UTF-8")
	}
	if syntax, _, at, given := parser.DetectSyntax(text); given && !usualSyntax.MatchString(syntax) {
		return nil, fs.Errorf(syscall.ENOTSUP, "line %d: the syntax %.80q is not supported; only docker/dockerfile is", firstLine(at), syntax)
	}
	result, err := parser.Parse(bytes.NewReader(text))
	if err != nil {
		return nil, explainSyntax(err)
	}
	for _, node := range result.AST.Children {
		if !isUTF8(node) {
			return nil, fs.Errorf(syscall.EINVAL, "line %d is not UTF-8; save the Dockerfile as that", node.StartLine)
		}
		p.nodes[node.StartLine] = node
	}
	p.lexer = shell.NewLex(result.EscapeToken)
	if p.parsed, globals, err = instructions.Parse(result.AST, nil); err != nil {
		return nil, explainSyntax(err)
	}
	if len(p.parsed) == 0 {
		return nil, fs.Errorf(syscall.EINVAL, "the Dockerfile has no FROM")
	}
	return globals, nil
}

// isUTF8 must hold for an instruction, as a step's key and an image's record are JSON, in which all other bytes are alike.
func isUTF8(node *parser.Node) bool {
	return utf8.ValidString(node.Original) && !slices.ContainsFunc(node.Heredocs, func(h parser.Heredoc) bool { return !utf8.ValidString(h.Content) })
}

var (
	usualSyntax  = regexp.MustCompile(`^(docker\.io/)?docker/dockerfile(-upstream)?([:@]|$)`)
	parserPrefix = regexp.MustCompile(`^dockerfile parse error on line \d+: `)
)

func explainSyntax(err error) error {
	cause := parserPrefix.ReplaceAllString(err.Error(), "")
	if located, ok := errors.AsType[*parser.LocationError](err); ok && len(located.Locations) > 0 {
		return fs.Errorf(syscall.EINVAL, "line %d: %.300s", max(1, firstLine(located.Locations[0])), cause)
	}
	return fs.Errorf(syscall.EINVAL, "the Dockerfile cannot be read: %.300s", cause)
}

func firstLine(location []parser.Range) int {
	if len(location) == 0 {
		return 0
	}
	return location[0].Start.Line
}

func (p *planner) at(location []parser.Range) Instruction {
	line := firstLine(location)
	return Instruction{Line: line, Text: p.nodes[line].Original}
}

// stage plans one, after those that it needs.
func (p *planner) stage(index int, isBase bool) (*Stage, error) {
	if planned, met := p.planned[index]; met {
		if planned == nil {
			return nil, fs.Errorf(syscall.EINVAL, "the stage needs itself")
		}
		return planned, nil
	}
	p.planned[index] = nil
	parsed := p.parsed[index]
	for _, command := range parsed.Commands { // before a pull, which may take minutes
		if err := checkSupported(command, p.nodes[firstLine(command.Location())].Flags); err != nil {
			return nil, p.at(command.Location()).Blame(err)
		}
	}
	stage, err := p.from(index, isBase)
	if err != nil {
		return nil, p.at(parsed.Location).Blame(err)
	}
	stage.Instruction = p.at(parsed.Location)
	for _, command := range parsed.Commands {
		if err := p.apply(stage, command); err != nil {
			return nil, p.at(command.Location()).Blame(err)
		}
	}
	p.planned[index], p.Stages = stage, append(p.Stages, stage)
	return stage, nil
}

func (p *planner) from(index int, isBase bool) (*Stage, error) {
	platform, err := p.expand(p.parsed[index].Platform, p.globals)
	if err != nil {
		return nil, err
	}
	if !slices.Contains([]string{"", "linux", "amd64", "linux/amd64", "linux/x86_64", "linux/amd64/v1"}, strings.ToLower(platform)) {
		return nil, unsupported("--platform=%.40s is not supported; a guest is linux/amd64", platform)
	}
	name, err := p.expand(p.parsed[index].BaseName, p.globals)
	if err != nil {
		return nil, err
	}
	if name == "" {
		return nil, fs.Errorf(syscall.EINVAL, "the image's name is empty; an ARG that FROM uses must come before the first FROM")
	}
	earlier, isStage := instructions.HasStage(p.parsed[:index], name)
	if !isStage {
		return p.image(name, isBase)
	}
	base, err := p.stage(earlier, isBase)
	if err != nil {
		return nil, err
	}
	return &Stage{Image: base.Image, IsBase: base.IsBase, Base: base, Config: base.Config, vars: base.vars}, nil
}

func (p *planner) image(name string, isBase bool) (*Stage, error) {
	config, err := p.Image(name, isBase)
	// harness adds this HOME to every image. Docker's own is set only when a command runs.
	vars := slices.DeleteFunc(slices.Clone(config.Env), func(pair string) bool { return pair == "HOME=/root" })
	return &Stage{Image: name, IsBase: isBase, Config: config, vars: vars}, err
}

// source plans what COPY --from names: a stage, its number, or an image.
func (p *planner) source(name string, by Instruction) (*Stage, error) {
	if strings.Contains(name, "$") {
		return nil, unsupported("--from takes no variable; name the image in a FROM … AS NAME of its own")
	}
	index, isStage := instructions.HasStage(p.parsed, name)
	if number, err := strconv.Atoi(name); err == nil {
		if number < 0 || number >= len(p.parsed) {
			return nil, fs.Errorf(syscall.EINVAL, "there is no stage %d", number)
		}
		index, isStage = number, true
	}
	if isStage {
		return p.stage(index, false)
	}
	stage, err := p.image(name, false)
	if err == nil {
		stage.Instruction, p.Stages = Instruction{Line: by.Line, Text: "FROM " + name}, append(p.Stages, stage)
	}
	return stage, err
}

package simulated

import (
	"path"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"harness/fs"
)

// A script is the part of the shell language that a guest knows: words, single
// quotes, pipelines, the operators && and ||, redirected output, and while loops.
type script struct {
	Steps       []step
	ExitOnError bool
}

// A step is a pipeline, or the jump at the end of a loop.
type step struct {
	Pipeline []command
	After    string // "&&" or "||", if the last status decides whether it runs
	Loop     bool   // it is a loop's condition
	Jump     int    // where a failed condition or a step with no pipeline leads
}

type command struct {
	Args          []string
	To            string // a file for its output
	Append, Quiet bool
}

// An operator or a word. Any other character is a token by itself, and is refused.
var (
	tokenPattern = regexp.MustCompile(`2>/dev/null|>>|&&|\|\||'[^']*'|[\w/.=!%:\[\]-]+|[^ \t]`)
	wordPattern  = regexp.MustCompile(`^('[^']*'|[\w/.=!%:\[\]-]+)$`)
)

// scriptOf takes a job's arguments, or else its text.
func scriptOf(args []string, text string) (script, error) {
	switch {
	case len(args) == 0:
		return parse(text)
	case len(args) == 3 && path.Base(args[0]) == "sh":
		parsed, err := parse(args[2])
		parsed.ExitOnError = strings.Contains(args[1], "e")
		return parsed, err
	}
	return script{Steps: []step{{Pipeline: []command{{Args: args}}}}}, nil
}

func parse(text string) (script, error) {
	var p parser
	for _, token := range tokenPattern.FindAllString(text+"\n", -1) {
		if !p.take(token) {
			return script{}, fs.Errorf(syscall.ENOSYS, "the shell of a simulated guest does not understand %q in %q", token, text)
		}
	}
	if len(p.loops) > 0 {
		return script{}, fs.Errorf(syscall.EINVAL, "a loop has no done in %q", text)
	}
	return script{Steps: p.steps}, nil
}

type parser struct {
	steps       []step
	loops       []int // the conditions of those that are open
	step        step
	command     command
	redirecting bool
}

func (p *parser) take(token string) (ok bool) {
	first := len(p.command.Args) == 0
	switch {
	case p.redirecting:
		p.command.To, p.redirecting = strings.Trim(token, "'"), false
		return wordPattern.MatchString(token)
	case first && slices.Contains([]string{"do", "env", "exec"}, token):
	case first && token == "while":
		p.step.Loop, p.loops = true, append(p.loops, len(p.steps))
	case first && token == "done" && len(p.loops) > 0:
		condition := p.loops[len(p.loops)-1]
		p.steps, p.loops = append(p.steps, step{Jump: condition}), p.loops[:len(p.loops)-1]
		p.steps[condition].Jump = len(p.steps)
	case wordPattern.MatchString(token):
		p.command.Args = append(p.command.Args, strings.Trim(token, "'"))
	case first:
		return (token == "\n" || token == ";") && p.step.Pipeline == nil
	case token == ">" || token == ">>":
		p.command.Append, p.redirecting = token == ">>", true
	case token == "2>/dev/null":
		p.command.Quiet = true
	case token == "|":
		p.endCommand()
	case token == ";" || token == "\n":
		p.endStep("")
	case token == "&&" || token == "||":
		p.endStep(token)
	default:
		return false
	}
	return true
}

func (p *parser) endCommand() {
	p.step.Pipeline, p.command = append(p.step.Pipeline, p.command), command{}
}

func (p *parser) endStep(operator string) {
	p.endCommand()
	p.steps, p.step = append(p.steps, p.step), step{After: operator}
}

package dockerfile

import (
	"cmp"
	"errors"
	"path"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/kballard/go-shellquote"
	"github.com/moby/buildkit/frontend/dockerfile/shell"

	"harness/fs"
	"harness/mountd/internal/feature/build/copier"
)

// A Recipe is one stage that a program gives as a list, so that nothing in it
// has to be quoted. Until an item sets a folder, each works in its user's home.
type Recipe struct {
	From  string
	Shell []string // that takes a script as one more argument
	Items []Item
}

// An Item does one of the things below. $NAME and ${NAME} stand for variables
// in a variable's value, in WorkDir, and in where Copy goes.
type Item struct {
	// Number is the caller's own, and comes back as the line of events and errors.
	Number int
	Text   string // for the progress
	Fresh  bool   // it runs even if it is cached

	// Set has pairs of a name and a value. Later items and the service get them, and the image does not.
	Set     [][2]string
	User    string
	WorkDir string
	Script  string
	Copy    *Copy // with Sources, To, and perhaps Chown and Chmod

	// As runs Script, if that is not for the current user to do.
	As string
}

// Plan is Parse for a recipe.
func (r Recipe) Plan(image func(name string, isBase bool) (Config, error)) (Plan, error) {
	from := Instruction{Text: "FROM " + r.From, listed: true}
	stage, err := (&planner{Options: Options{Image: image}}).image(r.From, true)
	if err != nil {
		return Plan{}, from.Blame(err)
	}
	stage.Instruction = from
	fresh := false // until a step takes it, as a variable or a user is none
	for _, item := range r.Items {
		step := Step{Instruction: Instruction{Line: item.Number, Text: item.Text, listed: true}, Fresh: fresh || item.Fresh}
		steps := len(stage.Steps)
		if err := r.apply(stage, item, step); err != nil {
			return Plan{}, step.Blame(err)
		}
		fresh = step.Fresh && len(stage.Steps) == steps
	}
	return Plan{Stages: []*Stage{stage}}, nil
}

func (r Recipe) apply(stage *Stage, item Item, step Step) (err error) {
	switch {
	case item.Set != nil:
		return stage.setVars(item.Set)
	case item.User != "":
		stage.Config.User = item.User
		return nil
	case item.WorkDir != "":
		var dir string
		dir, err = stage.substitute(item.WorkDir)
		stage.Config.WorkDir = stage.absolute(dir)
	case item.Script != "":
		step.Run = &Run{Args: append(slices.Clone(r.Shell), item.Script), AtHome: stage.Config.WorkDir == ""}
	case item.Copy != nil:
		step.Copy, err = stage.placeCopy(*item.Copy)
	default:
		return fs.Errorf(syscall.EINVAL, "it is empty")
	}
	step.Config, step.Vars = stage.Config, stage.vars
	step.Config.User = cmp.Or(item.As, step.Config.User)
	stage.Steps = append(stage.Steps, step)
	return err
}

var (
	variableName = regexp.MustCompile(`^[A-Za-z_]\w*$`)
	variableUse  = regexp.MustCompile(`\$([A-Za-z_]\w*|\{[A-Za-z_]\w*\})`)
)

func (s *Stage) setVars(pairs [][2]string) error {
	for _, pair := range pairs {
		if pair[0] == "" || strings.Contains(pair[0], "=") {
			return fs.Errorf(syscall.EINVAL, "%.40q cannot name a variable", pair[0])
		}
		value, err := s.substitute(pair[1])
		if err != nil {
			return err
		}
		s.vars = with(s.vars, pair[0], value)
		if err := checkSize(s.vars); err != nil {
			return err
		}
	}
	return nil
}

// substitute knows no quotes and no escapes, and takes a variable that is not set as empty.
func (s *Stage) substitute(text string) (string, error) {
	known, room := shell.EnvsFromSlice(slices.Concat(s.Config.Env, s.vars)), maxVariables
	text = variableUse.ReplaceAllStringFunc(text, func(use string) string {
		value, _ := known.Get(strings.Trim(use, "${}"))
		if room -= len(value); room < 0 {
			return ""
		}
		return value
	})
	if room < 0 {
		return "", fs.Errorf(syscall.E2BIG, "its variables make it longer than %d KiB", maxVariables>>10)
	}
	return text, nil
}

func (s *Stage) placeCopy(c Copy) (*Copy, error) {
	to, err := s.substitute(c.To)
	if err != nil {
		return nil, err
	}
	if _, err := copier.ParseMode(c.Chmod); err != nil {
		return nil, err
	}
	user := cmp.Or(s.Config.User, "root")
	c.To, c.Chown = s.absolute(to), cmp.Or(c.Chown, user)
	if !path.IsAbs(to) && s.Config.WorkDir == "" {
		c.To, c.HomeOf = path.Clean(to), user
	}
	if _, last := path.Split(to); cmp.Or(last, ".") == "." && c.To != "/" {
		c.To += "/"
	}
	return &c, nil
}

// Script returns what runs a script of the service in the recipe's shell, with the variables that its items have set.
func (r Recipe) Script(last *Stage, script string) string {
	if script == "" {
		return ""
	}
	var exports strings.Builder
	for _, pair := range last.vars {
		if name, _, _ := strings.Cut(pair, "="); variableName.MatchString(name) && !slices.Contains(last.Config.Env, pair) {
			exports.WriteString(shellquote.Join("export", pair) + "\n")
		}
	}
	return "exec " + shellquote.Join(append(slices.Clone(r.Shell), exports.String()+script)...)
}

// LineOf returns the line, or the item's number, that an error is blamed on.
func LineOf(err error) (line int, blamed bool) {
	at, blamed := errors.AsType[lineError](err)
	return at.Line, blamed
}

package dockerfile

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"syscall"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"github.com/moby/buildkit/frontend/dockerfile/shell"

	"harness/fs"
)

// platformArgs are the global arguments that need no ARG before the first FROM.
func platformArgs(target string) (args []string) {
	for _, side := range []string{"BUILD", "TARGET"} {
		args = append(args, side+"PLATFORM=linux/amd64", side+"OS=linux", side+"OSVERSION=", side+"ARCH=amd64", side+"VARIANT=")
	}
	return append(args, "TARGETSTAGE="+cmp.Or(target, "default"))
}

// isProxy tells the arguments that reach every RUN with no ARG, and that no step's key covers.
func isProxy(name string) bool {
	return slices.Contains([]string{"HTTP_PROXY", "HTTPS_PROXY", "FTP_PROXY", "NO_PROXY", "ALL_PROXY"}, strings.ToUpper(name))
}

// Proxies returns the variables that RUN gets besides its step's.
func Proxies(args map[string]string) (env []string) {
	for _, name := range slices.Sorted(maps.Keys(args)) {
		if isProxy(name) {
			env = append(env, name+"="+args[name])
		}
	}
	return env
}

// with leaves env as it is, since earlier steps hold it.
func with(env []string, name, value string) []string {
	env = slices.Clone(env)
	if at := slices.IndexFunc(env, func(pair string) bool { return strings.HasPrefix(pair, name+"=") }); at >= 0 {
		env[at] = name + "=" + value
		return env
	}
	return append(env, name+"="+value)
}

// maxVariables bounds what variables that repeat each other can grow to.
const maxVariables = 128 << 10

func checkSize(vars []string) error {
	if len(strings.Join(vars, " ")) > maxVariables {
		return fs.Errorf(syscall.E2BIG, "ENV and ARG may hold %d KiB in all; put more in a file", maxVariables>>10)
	}
	return nil
}

func (p *planner) expand(word string, vars []string) (string, error) {
	return expandWith(p.lexer, word, vars)
}

// expandText is for a heredoc, in which quotes are text.
func expandText(text string, vars []string) (string, error) {
	lexer := shell.NewLex('\\')
	lexer.SkipProcessQuotes = true
	return expandWith(lexer, text, vars)
}

func expandWith(lexer *shell.Lex, word string, vars []string) (string, error) {
	expanded, _, err := lexer.ProcessWord(word, shell.EnvsFromSlice(vars))
	if err != nil {
		return "", fs.Errorf(syscall.EINVAL, "%.300s", err.Error())
	}
	return expanded, nil
}

// declare gives each argument the value that the build was given, or else its
// default, or else that of the global one.
func (p *planner) declare(command *instructions.ArgCommand, vars []string) (_ []string, err error) {
	for _, arg := range command.Args {
		p.declared[arg.Key] = true
		value, known := p.Args[arg.Key]
		switch {
		case known:
		case arg.Value != nil:
			if value, err = p.expand(*arg.Value, vars); err != nil {
				return nil, err
			}
		default:
			if value, known = shell.EnvsFromSlice(p.globals).Get(arg.Key); !known {
				continue
			}
		}
		vars = with(vars, arg.Key, value)
		if err := checkSize(vars); err != nil {
			return nil, err
		}
	}
	return vars, nil
}

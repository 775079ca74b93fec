package guard

import (
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"

	"harness/fs"
)

// These match where a program's name may stand, and where it has no arguments.
const (
	program = "(?:^|[;&|({`\n]|\\s-[a-z]*c |\\b(?:sudo|exec|eval|command|xargs|busybox|time|nohup|env|then|else|do|if|timeout \\S+) )" +
		`\s*(?:\w+=\S* )*(?:\S*/)?`
	bare = "\\s*(?:$|[;&|)}`\n]|\\d?>)"
	// end matches after a word.
	end = `(?:$|[^\w./-])`
)

const networkPrograms = "curl|wget|nc|ncat|netcat|socat|telnet|ssh|scp|sftp|ftp|ping|dig|nslookup"

var networkCommand = regexp.MustCompile(program + `(?:` + networkPrograms + `|git (?:-\S+ (?:\S+ )?)*(?:clone|fetch|pull|push|ls-remote)|` +
	`(?:npm|pnpm|yarn|pip3?|apt|apt-get|cargo|gem|go) (?:-\S+ )*(?:install|add|update|get|publish))` + end + `|/dev/(?:tcp|udp)/`)

// A credentialGuard refuses one way to come by credentials.
type credentialGuard struct {
	name, covers string
	command      *regexp.Regexp // in a command
	place        *regexp.Regexp // in a command, a path or an address
	// These are the nearest that an agent's own rules can say.
	commands, files []string
}

func (g credentialGuard) refusal() string {
	return "the credential guard " + g.name + " denies " + g.covers
}

var credentialGuards = sync.OnceValue(func() []credentialGuard {
	return []credentialGuard{
		{name: "env", covers: "dumps of the environment", commands: []string{"printenv"},
			command: regexp.MustCompile(program + `(?:printenv` + end + `|(?:env(?: -\S+)*|set|export(?: -p)?|(?:declare|typeset)(?: -[px]+)?|compgen -[ev])` + bare + `)` +
				`|\((?:dict\()?(?:os\.environ|process\.env)\)`)},
		{name: "dotenv", covers: ".env files", files: []string{".env", ".env.local"},
			place: regexp.MustCompile(`(?:^|[^\w.)\]-])\.env(?:rc|\.[\w.-]+)?` + end)},
		{name: "cloud", covers: "files of cloud credentials and private keys",
			files: []string{".aws/credentials", ".config/gcloud/*", ".azure/*", ".kube/config", ".docker/config.json", ".ssh/id_*"},
			place: regexp.MustCompile(`(?:^|[^\w])\.(?:aws|azure|kube|gnupg|config/gcloud|config/gh|docker/config\.json|ssh/id_\w*|ssh/\*|pypirc)(?:/|` + end + `)` +
				`|application_default_credentials\.json|/run/secrets/`),
			command: regexp.MustCompile(program + `(?:aws configure (?:get|export-credentials)|gcloud auth \S* ?print-|az account get-access-token)`)},
		{name: "proc", covers: "the environments of processes", files: []string{"proc/*/environ"},
			place: regexp.MustCompile(`/proc/\S*environ\b`)},
		{name: "metadata", covers: "the addresses of cloud metadata",
			place: regexp.MustCompile(`(?i)169\.254\.(?:169\.254|170\.2)|100\.100\.100\.200|fd00:ec2::254|metadata\.goog|\b(?:2852039166|0xa9fea9fe)\b`)},
		{name: "git", covers: "git's credentials and their helpers", commands: []string{"git credential", "gh auth token"},
			files:   []string{".git-credentials", ".netrc"},
			place:   regexp.MustCompile(`\.git-credentials|(?:^|[^\w])\.netrc\b|\.config/git/credentials`),
			command: regexp.MustCompile(program + `(?:git(?: -\S+(?: \S+)?)*[ -]credential|git [^;&|\n]*\bcredential\.|gh auth token)`)},
	}
})

func (p Policy) guards() []credentialGuard {
	return slices.DeleteFunc(slices.Clone(credentialGuards()), func(g credentialGuard) bool { return slices.Contains(p.Unguarded, g.name) })
}

// Guards names the credential guards that are on.
func (p Policy) Guards() (names []string) {
	for _, g := range p.guards() {
		names = append(names, g.name)
	}
	return names
}

// Guarding returns the policy with only the named guards on. A name may also be on or off.
func (p Policy) Guarding(names []string) (Policy, error) {
	all := Policy{}.Guards()
	p.Unguarded = slices.Clone(all)
	for _, name := range names {
		switch name = strings.ToLower(strings.TrimSpace(name)); {
		case name == "on" || name == "true" || name == "all":
			p.Unguarded = nil
		case name == "off" || name == "false" || name == "none":
		case slices.Contains(all, name):
			p.Unguarded = slices.DeleteFunc(p.Unguarded, func(other string) bool { return other == name })
		default:
			return p, fs.Errorf(syscall.EINVAL, "there is no credential guard %.40q; give on, off, or some of %s", name, strings.Join(all, ", "))
		}
	}
	return p, nil
}

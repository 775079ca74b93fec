package hostgit

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/kballard/go-shellquote"
)

// Settings are what the user's configuration says about a folder.
type Settings struct {
	Excludes   []byte // core.excludesFile or its default, and then info/exclude
	IgnoreCase bool
	// Trusted has the files and folders that git reads settings or rules from, or runs
	// hooks from, whether or not they exist, and the scripts of its filters and drivers.
	// They are absolute and sorted. One that leads through a link is there both as
	// named and as resolved.
	Trusted     []string
	Name, Email string
	Config      Config
}

// A Config lists all settings, in the order in which git reads them.
type Config []Setting

// A Setting's key is in lower case, but for its subsection.
type Setting struct{ Key, Value, File string }

// Get returns the value that counts, or "".
func (c Config) Get(key string) string {
	for _, s := range slices.Backward(c) {
		if s.Key == key {
			return s.Value
		}
	}
	return ""
}

// Bool reports whether a setting is true.
func (c Config) Bool(key string) bool {
	return !slices.Contains([]string{"", "false", "no", "off", "0"}, strings.ToLower(c.Get(key)))
}

// GlobalSettings returns the settings outside any repository. On a host without
// git they have only the default excludes.
func GlobalSettings(ctx context.Context) (Settings, error) {
	g := Git{dir: "/", env: inherited()}.Env("GIT_DIR=" + os.DevNull)
	config, err := g.config(ctx)
	if err != nil && !errors.Is(err, exec.ErrNotFound) {
		return Settings{}, err
	}
	return g.settings(ctx, config, nil)
}

// Settings reads the repository's configuration, with the user's and the system's.
func (r *Repo) Settings(ctx context.Context) (Settings, error) {
	config, err := r.config(ctx)
	if err != nil {
		return Settings{}, err
	}
	return r.settings(ctx, config, r)
}

func (g Git) config(ctx context.Context, args ...string) (Config, error) {
	out, err := g.Output(ctx, append([]string{"config", "-z", "--list", "--show-origin", "--includes"}, args...)...)
	if err != nil {
		return nil, err
	}
	var config Config
	for fields := Split(out, "\x00"); len(fields) >= 2; fields = fields[2:] {
		if file, ok := strings.CutPrefix(fields[0], "file:"); ok {
			key, value, hasValue := strings.Cut(fields[1], "\n")
			if !hasValue {
				value = "true"
			}
			config = append(config, Setting{key, value, within(g.dir, file)})
		}
	}
	return config, nil
}

func (g Git) settings(ctx context.Context, config Config, r *Repo) (Settings, error) {
	s := Settings{IgnoreCase: config.Bool("core.ignorecase"), Name: config.Get("user.name"), Email: config.Get("user.email"), Config: config}
	excludes := []string{g.rulesFile(config, "core.excludesfile", "ignore")}
	s.Trusted = []string{g.path(g.dir, "~/.gitconfig"), g.path(g.dir, g.userFile("config")), g.path(g.dir, g.getenv("GIT_CONFIG_GLOBAL"))}
	s.Trusted = append(s.Trusted, g.path(g.dir, g.rulesFile(config, "core.attributesfile", "attributes")))
	if r != nil {
		excludes = append(excludes, filepath.Join(r.CommonDir, "info/exclude"))
		s.Trusted = append(s.Trusted, r.GitDir, r.CommonDir, filepath.Join(r.CommonDir, "config"),
			filepath.Join(r.CommonDir, "info/attributes"), filepath.Join(r.GitDir, "info/sparse-checkout"))
		s.Trusted = append(s.Trusted, hooks(filepath.Join(r.CommonDir, "hooks"))...)
	}
	for _, name := range excludes {
		s.Trusted = append(s.Trusted, g.path(g.dir, name))
		rules, err := g.ReadFile(ctx, g.path(g.dir, name))
		if err != nil {
			return Settings{}, err
		}
		s.Excludes = append(s.Excludes, bytes.TrimPrefix(rules, []byte("\uFEFF"))...)
		if len(rules) > 0 && rules[len(rules)-1] != '\n' {
			s.Excludes = append(s.Excludes, '\n')
		}
	}
	s.Trusted = append(s.Trusted, g.named(ctx, config)...)
	s.Trusted = slices.DeleteFunc(s.Trusted, func(name string) bool { return name == "" })
	for _, name := range s.Trusted {
		s.Trusted = append(s.Trusted, resolve(name, 0))
	}
	slices.Sort(s.Trusted)
	s.Trusted = slices.Compact(s.Trusted)
	return s, nil
}

// named returns the files that a configuration is in, includes or runs.
func (g Git) named(ctx context.Context, config Config) []string {
	var names []string
	read := map[string]bool{}
	for _, s := range config {
		read[s.File] = true
	}
	for queue := slices.Clone(config); len(queue) > 0; queue = queue[1:] {
		s := queue[0]
		names = append(names, s.File)
		switch {
		case s.Key == "core.hookspath" && s.Value != "":
			names = append(names, hooks(g.path(g.dir, s.Value))...)
		case s.Key == "core.fsmonitor" && strings.Contains(s.Value, "/"):
			names = append(names, g.path(g.dir, s.Value))
		case s.Key == "init.templatedir":
			names = append(names, g.path(g.dir, s.Value))
		case commandKeys.MatchString(s.Key):
			names = append(names, g.scripts(s.Value)...)
		case s.Key == "include.path" || strings.HasPrefix(s.Key, "includeif.") && strings.HasSuffix(s.Key, ".path"):
			file := g.path(filepath.Dir(s.File), s.Value)
			names = append(names, file)
			// Its condition may hold later, as on another branch. What git cannot read names nothing.
			if info, err := os.Stat(file); err == nil && info.Size() > 0 && !read[file] {
				read[file] = true
				more, _ := g.config(ctx, "--file", file)
				queue = append(queue, more...)
			}
		}
	}
	return names
}

// commandKeys match the settings whose command git runs unasked, as in a status or a diff.
var commandKeys = regexp.MustCompile(`^(filter\..*\.(clean|smudge|process)|diff\..*\.(textconv|command)|diff\.external|merge\..*\.driver|hook\..*\.command)$`)

// scripts returns the files that a shell command names. What those run in turn cannot be told.
func (g Git) scripts(command string) []string {
	words, _ := shellquote.Split(command)
	var files []string
	for _, word := range words {
		// What a substitution gives is taken for the work tree, where git runs the command.
		if end := strings.LastIndex(word, ")/"); end >= 0 {
			word = word[end+len(")/"):]
		}
		name := g.path(g.dir, os.Expand(word, g.getenv))
		if info, err := os.Stat(name); err == nil && info.Mode().IsRegular() {
			files = append(files, name)
		}
	}
	return files
}

// hooks returns a folder of hooks, and the links in it.
func hooks(dir string) []string {
	names := []string{dir}
	entries, _ := os.ReadDir(dir)
	for _, e := range entries {
		if e.Type() == os.ModeSymlink {
			names = append(names, filepath.Join(dir, e.Name()))
		}
	}
	// Husky's hooks are in .husky/_, and each runs its namesake one level up.
	if filepath.Base(dir) == "_" && filepath.Base(filepath.Dir(dir)) == ".husky" {
		names = append(names, filepath.Dir(dir))
	}
	return names
}

// Attributes returns what is in core.attributesFile, or its default.
func (g Git) Attributes(ctx context.Context, config Config) ([]byte, error) {
	return g.ReadFile(ctx, g.path(g.dir, g.rulesFile(config, "core.attributesfile", "attributes")))
}

// rulesFile returns the file that a key names, or if it is not set, one of the user's.
func (g Git) rulesFile(config Config, key, name string) string {
	if slices.ContainsFunc(config, func(s Setting) bool { return s.Key == key }) {
		return config.Get(key)
	}
	return g.userFile(name)
}

func (g Git) userFile(name string) string {
	return cmp.Or(g.getenv("XDG_CONFIG_HOME"), "~/.config") + "/git/" + name
}

// path reads a setting's path as git does. It returns "" for none.
func (g Git) path(dir, name string) string {
	if name == "" {
		return ""
	}
	if rest, ok := strings.CutPrefix(name, "~"); ok {
		who, below, _ := strings.Cut(rest, "/")
		home := g.getenv("HOME")
		if who != "" {
			account, err := user.Lookup(who)
			if err != nil {
				return ""
			}
			home = account.HomeDir
		}
		name = filepath.Join(cmp.Or(home, os.DevNull), below)
	}
	return within(dir, name)
}

// resolve follows the links in a path whose end need not exist.
func resolve(name string, links int) string {
	if name == "/" || links > 40 {
		return name
	}
	dir := resolve(filepath.Dir(name), links)
	name = filepath.Join(dir, filepath.Base(name))
	if target, err := os.Readlink(name); err == nil {
		return resolve(within(dir, target), links+1)
	}
	return name
}

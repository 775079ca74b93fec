package repo

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"harness/mountd/internal/hostgit"
)

type identity struct{ name, email string }

func identityOf(s hostgit.Settings) identity {
	return identity{cmp.Or(s.Name, "harness"), cmp.Or(s.Email, "harness@localhost")}
}

func splitKey(key string) (section, subsection, name string) {
	section, rest, _ := strings.Cut(key, ".")
	last := strings.LastIndexByte(rest, '.')
	return section, rest[:max(0, last)], rest[last+1:]
}

func (s *seed) addSettings(context.Context) error {
	format, err := os.ReadFile(filepath.Join(s.draft.path, "config"))
	if err != nil {
		return err
	}
	who := identityOf(s.settings)
	settings := hostgit.Config{{Key: "core.bare", Value: "false"}, {Key: "user.name", Value: who.name}, {Key: "user.email", Value: who.email}}
	for _, setting := range s.settings.Config {
		if value, ok := s.passes(setting); ok {
			settings = append(settings, hostgit.Setting{Key: setting.Key, Value: value})
		}
	}
	if s.files[attributesFile] != "" {
		settings = append(settings, hostgit.Setting{Key: "core.attributesfile", Value: ".git/" + attributesFile})
	}
	if s.isPartial() && !slices.ContainsFunc(settings, func(s hostgit.Setting) bool { return strings.HasSuffix(s.Key, ".promisor") }) {
		// git bears missing objects only if some remote has promised them.
		settings = append(settings, hostgit.Setting{Key: "remote.origin.promisor", Value: "true"})
	}
	s.files["config"] = string(format) + formatConfig(settings)
	return nil
}

func formatConfig(settings hostgit.Config) string {
	var text strings.Builder
	var last string
	for _, setting := range settings {
		header, subsection, name := splitKey(setting.Key)
		if subsection != "" {
			header += " " + quote(subsection)
		}
		if header != last {
			fmt.Fprintf(&text, "[%s]\n", header)
		}
		fmt.Fprintf(&text, "\t%s = %s\n", name, quote(setting.Value))
		last = header
	}
	return text.String()
}

// passes returns a setting as the guest may have it. None that passes names a
// program or holds a credential.
func (s *seed) passes(setting hostgit.Setting) (string, bool) {
	section, subsection, name := splitKey(setting.Key)
	key := setting.Key
	if subsection != "" {
		key = section + ".*." + name
	}
	switch key {
	case "core.autocrlf", "core.eol", "core.safecrlf", "core.filemode", "core.symlinks", "core.ignorecase", "core.quotepath",
		"status.showuntrackedfiles", "status.renames", "diff.renames", "diff.ignoresubmodules":
		return setting.Value, true
	}
	// A remote may be named by its URL.
	if s.prefix != "" || strings.Contains(subsection, ":") {
		return "", false
	}
	switch key {
	case "core.sparsecheckout", "core.sparsecheckoutcone", "branch.*.merge",
		"remote.*.fetch", "remote.*.promisor", "remote.*.partialclonefilter",
		"submodule.active", "submodule.*.active", "submodule.*.ignore", "submodule.*.branch":
		return setting.Value, true
	case "remote.*.url", "remote.*.pushurl", "branch.*.remote", "submodule.*.url":
		return withoutCredentials(setting.Value)
	}
	return "", false
}

// withoutCredentials returns false for an address in which they cannot be told from the rest.
func withoutCredentials(address string) (string, bool) {
	// The address of a remote helper may hold anything.
	if before, _, found := strings.Cut(address, "::"); found && !strings.Contains(before, "[") {
		return "", false
	}
	scheme, rest, isURL := strings.Cut(address, "://")
	if isURL && !slices.Contains([]string{"https", "http", "ssh", "git+ssh", "git", "file"}, scheme) {
		return "", false
	}
	if !isURL {
		// A path, or user@host:path.
		return address, !strings.Contains(address[:max(0, strings.LastIndexByte(address, '@'))], ":")
	}
	// A password that was not escaped would pass for a host or a path.
	user := rest[:max(0, strings.LastIndexByte(rest, '@'))]
	u, err := url.Parse(address)
	if err != nil || u.Opaque != "" || strings.Contains(user, ":") && strings.ContainsAny(user, "/?#") {
		return "", false
	}
	// Over HTTP, a name alone is often a token.
	if u.User != nil && strings.Contains(u.Scheme, "ssh") {
		u.User = url.User(u.User.Username())
	} else {
		u.User = nil
	}
	u.RawQuery, u.Fragment = "", ""
	return u.String(), true
}

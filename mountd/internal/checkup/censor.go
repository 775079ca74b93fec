package checkup

import (
	"net/netip"
	"os"
	"os/user"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// An identity is what a report must not give away.
type identity struct {
	folders map[string]string // and what to call each
	names   []string
}

func newCensor(options Options) func(string) string {
	id := identity{folders: map[string]string{options.Home: "$HARNESS_HOME", options.Cache.Dir: "$HARNESS_CACHE", options.MountPoint: "$MOUNT"}}
	if dir, err := os.UserHomeDir(); err == nil {
		id.folders[dir] = "~"
	}
	host, _ := os.Hostname()
	short, _, _ := strings.Cut(host, ".")
	id.names = []string{host, short, os.Getenv("USER"), os.Getenv("SUDO_USER")}
	if account, err := user.Current(); err == nil {
		id.names = append(id.names, account.Username)
	}
	return id.censor
}

// censor takes addresses, private paths, names and control characters out of a text.
func (id identity) censor(text string) string {
	text = regexp.MustCompile(`\b[a-zA-Z][-+.\w]*://[^\s'"]+`).ReplaceAllString(text, "URL")
	text = regexp.MustCompile(`[\w:]*:[\w:.]*\w`).ReplaceAllStringFunc(text, hideAddress)
	text = regexp.MustCompile(`\blookup [-.\w]+`).ReplaceAllString(text, "lookup HOST") // Go's resolver
	// apt quotes the hosts that it can't reach, or gives them with a port.
	text = regexp.MustCompile(`'[-\w]+(\.[-\w]+)+'|\b[a-zA-Z][-\w]*(\.[-\w]+)*:\d{2,5}\b|\b\d{1,3}(\.\d{1,3}){3}\b`).ReplaceAllString(text, "HOST")
	var folders []string
	for folder := range id.folders {
		if len(folder) > 1 {
			folders = append(folders, folder)
		}
	}
	slices.SortFunc(folders, func(a, b string) int { return len(b) - len(a) })
	for _, folder := range folders {
		text = replaceWord(text, folder, id.folders[folder])
	}
	text = regexp.MustCompile(`(^|[\s'"=(])/[^\s'":,;)]+`).ReplaceAllStringFunc(text, shortenPath)
	for _, name := range id.names {
		// These say nothing of anyone, and are words of our own sentences.
		if !slices.Contains([]string{"", "root", "user", "host", "harness"}, name) {
			text = replaceWord(text, name, "NAME")
		}
	}
	return strings.Map(func(r rune) rune {
		if r != '\n' && !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, text)
}

// hideAddress leaves alone what only looks like an IPv6 address, as a time does.
func hideAddress(text string) string {
	if _, err := netip.ParseAddr(text); err != nil {
		return text
	}
	return "HOST"
}

// replaceWord leaves alone a longer word that holds this one.
func replaceWord(text, word, with string) string {
	whole := regexp.MustCompile(`(^|[^\pL\pN])` + regexp.QuoteMeta(word) + `($|[^\pL\pN])`)
	template := "${1}" + strings.ReplaceAll(with, "$", "$$") + "${2}"
	// Twice, since two may share the character between them.
	return whole.ReplaceAllString(whole.ReplaceAllString(text, template), template)
}

// shortenPath keeps only the last name of a path that is not the system's. One character may come before the path.
func shortenPath(text string) string {
	before, path, _ := strings.Cut(text, "/")
	top, _, _ := strings.Cut(path, "/")
	if slices.Contains([]string{"bin", "dev", "etc", "lib", "proc", "sbin", "sys", "usr"}, top) {
		return text
	}
	return before + "…/" + path[strings.LastIndex(path, "/")+1:]
}

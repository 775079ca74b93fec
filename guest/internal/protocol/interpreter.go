package protocol

import (
	"bytes"
	"slices"
	"strings"
)

// FeatureInterpreters is that of an init which heeds Interpreter and PreferredShell.
const FeatureInterpreters = "interpreters"

// ShellVariable names, in a job's environment, the shell for a script that has no #! line.
const ShellVariable = "HARNESS_SHELL"

// Interpreter returns the words of a script's #! line, or nil if it has none.
//
// Linux would pass all that follows the program as one argument, and so fail on
// "#!/bin/bash -euo pipefail". Only env's -S, which does its own splitting, gets it so.
func Interpreter(script []byte) []string {
	rest, ok := bytes.CutPrefix(script, []byte("#!"))
	if !ok {
		return nil
	}
	// More than Linux reads, and less than an argument may hold.
	const longest = 4096
	rest, _, _ = bytes.Cut(rest[:min(len(rest), longest)], []byte("\n"))
	line, _, _ := strings.Cut(string(rest), "\x00")
	switch words := strings.Fields(line); {
	case len(words) == 0:
		return nil
	case len(words) > 2 && strings.HasSuffix("/"+words[0], "/env") && strings.HasPrefix(words[1], "-S"):
		_, arguments, _ := strings.Cut(line, words[0])
		return []string{words[0], strings.TrimSpace(arguments)}
	default:
		return words
	}
}

// PreferredShell returns the value of ShellVariable.
func PreferredShell(env []string) string {
	for _, entry := range slices.Backward(env) {
		if name, ok := strings.CutPrefix(entry, ShellVariable+"="); ok {
			return name
		}
	}
	return ""
}

// Package lazy puts off work that would otherwise slow the start of every command.
package lazy

import (
	"regexp"
	"sync"
)

// Regexp compiles a pattern at its first use. That matters for counted repeats,
// such as {0,62}, which take up to a millisecond each.
func Regexp(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

package main

import (
	"fmt"
	"time"
)

// formatAge writes a length of time as one short word, in the largest unit of which it has two.
func formatAge(age time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case age >= 2*day:
		return fmt.Sprintf("%dd", age/day)
	case age >= 2*time.Hour:
		return fmt.Sprintf("%dh", age/time.Hour)
	case age >= 2*time.Minute:
		return fmt.Sprintf("%dm", age/time.Minute)
	}
	return fmt.Sprintf("%ds", max(0, age/time.Second)) // a remote daemon's clock may be ahead
}

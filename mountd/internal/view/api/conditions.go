package api

import (
	"strings"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/livefile"
)

func (q *request) conditional() bool {
	return q.r.Header["If-Match"] != nil || q.r.Header["If-None-Match"] != nil
}

// checkConditions holds a change to its If-Match and If-None-Match.
func (q *request) checkConditions(place *livefile.Place) error {
	if !q.conditional() {
		return nil
	}
	sum := ""
	if place.CheckRegular() == nil {
		file, err := place.Open(q.context())
		if err != nil {
			return err
		}
		defer file.Close()
		sum = file.Sum
	}
	if place.Exists() && q.lists("If-None-Match", sum) {
		return fs.Errorf(syscall.ESTALE, "the file exists, against If-None-Match; read it first")
	}
	return q.checkIfMatch(place.Exists(), sum)
}

// An empty If-Match is a script's unset variable, and must not pass for none.
func (q *request) checkIfMatch(exists bool, sum string) error {
	if q.r.Header["If-Match"] != nil && (!exists || !q.lists("If-Match", sum)) {
		return fs.Errorf(syscall.ESTALE, "the file is no longer what If-Match names; read it again")
	}
	return nil
}

// lists reports whether a header has * or the sum's tag. A shell may have taken
// the quotes off it, and a proxy may have marked it weak.
func (q *request) lists(header, sum string) bool {
	for tag := range strings.SplitSeq(strings.Join(q.r.Header[header], ","), ",") {
		tag = strings.TrimPrefix(strings.TrimSpace(tag), "W/")
		if tag == "*" || sum != "" && strings.Trim(tag, `"`) == sum {
			return true
		}
	}
	return false
}

package ops

import (
	"fmt"
	"syscall"

	"harness/fs"
	"harness/mountd/wire"
)

// done is the result of an operation that has nothing to tell.
func done(err error) (wire.Done, error) { return wire.Done{OK: err == nil}, err }

// describeAll never returns nil, which JSON would show as null.
func describeAll[From, To any](all []From, describe func(From) To) []To {
	described := make([]To, len(all))
	for i, one := range all {
		described[i] = describe(one)
	}
	return described
}

func errMissing(field string) error {
	return fs.Errorf(syscall.EINVAL, "%s is missing or empty", field)
}

// Blame names the field that was found malformed. It leaves other errors alone.
func Blame(field string, err error) error {
	if fs.Errno(err) == syscall.EINVAL {
		return fmt.Errorf("%s: %w", field, err)
	}
	return err
}

// Package textmerge merges two versions of a text line by line, with the host's git merge-file.
//
// It never returns conflict markers. git sees no repository and none of the user's configuration,
// and the versions reach it as files in memory, so a killed process leaves nothing behind.
package textmerge

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"

	"golang.org/x/sys/unix"
)

// MaxSize is the size of the largest version that is merged.
const MaxSize = 16 << 20

const (
	// sniffed is how far git looks for a NUL.
	sniffed = 8000
	// mostConflicts is the highest exit status that counts conflicts. A higher one is a failure.
	mostConflicts = 127
)

// IsText reports whether git takes content for text: its first 8,000 bytes hold no NUL.
func IsText(content []byte) bool {
	return bytes.IndexByte(content[:min(len(content), sniffed)], 0) < 0
}

// Merge returns base with the changes of both ours and theirs.
// It is not clean, and merged is nil, if the changes overlap or any version is binary or over MaxSize.
func Merge(ctx context.Context, base, ours, theirs []byte) (merged []byte, clean bool, err error) {
	versions := [][]byte{ours, base, theirs} // in the order that git takes them
	for _, version := range versions {
		if len(version) > MaxSize || !IsText(version) {
			return nil, false, nil
		}
	}
	git := exec.CommandContext(ctx, "git", "merge-file", "--stdout", "--quiet", "/proc/self/fd/3", "/proc/self/fd/4", "/proc/self/fd/5")
	git.Dir = "/"
	git.Env = []string{"GIT_DIR=/dev/null", "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=/dev/null", "LC_ALL=C", "PATH=" + os.Getenv("PATH")}
	for _, version := range versions {
		file, err := inMemory(version)
		if err != nil {
			return nil, false, fmt.Errorf("merge text: %w", err)
		}
		defer file.Close()
		git.ExtraFiles = append(git.ExtraFiles, file)
	}
	merged, err = git.Output()
	var exit *exec.ExitError
	switch {
	case err == nil:
		return merged, true, nil
	case ctx.Err() != nil:
		return nil, false, ctx.Err()
	case !errors.As(err, &exit):
		return nil, false, fmt.Errorf("merging text needs git on the host: %w", err)
	case exit.ExitCode() > 0 && exit.ExitCode() <= mostConflicts:
		return nil, false, nil
	}
	return nil, false, fmt.Errorf("git merge-file: %w: %s", err, bytes.TrimSpace(exit.Stderr))
}

// inMemory returns a file that holds content and has no name in any folder.
func inMemory(content []byte) (*os.File, error) {
	fd, err := unix.MemfdCreate("textmerge", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	file := os.NewFile(uintptr(fd), "textmerge")
	if _, err := file.Write(content); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

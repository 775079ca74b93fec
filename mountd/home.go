package mountd

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"harness/fs"
)

// A Home is the folder that holds one daemon's state and settings.
type Home struct {
	Dir    string
	Config Config
}

// OpenHome reads the settings of $HARNESS_HOME, or of ~/.harness. The folder
// need not exist yet.
func OpenHome() (Home, error) {
	dir := os.Getenv("HARNESS_HOME")
	if dir == "" {
		user, err := os.UserHomeDir()
		if err != nil {
			return Home{}, fmt.Errorf("%w; set HARNESS_HOME", err)
		}
		dir = filepath.Join(user, ".harness")
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return Home{}, err
	}
	home := Home{Dir: dir}
	path := filepath.Join(dir, "config.toml")
	text, err := os.ReadFile(path)
	if errors.Is(err, os.ErrNotExist) {
		return home, nil
	}
	if err != nil {
		return home, err
	}
	if home.Config, err = parseConfig(text); err != nil {
		return home, fs.Errorf(syscall.EINVAL, "%s: %w", path, err)
	}
	return home, nil
}

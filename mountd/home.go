package mountd

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"github.com/BurntSushi/toml"

	"harness/fs"
)

// A Home is the folder that holds one daemon's state and settings.
type Home struct {
	Dir    string
	Config Config
}

// Config is the home's config.toml.
type Config struct {
	Backend             string `toml:"backend"`              // of sandboxes that name none; empty for the best
	Firecracker         string `toml:"firecracker"`          // the binary
	FirecrackerReleases string `toml:"firecracker_releases"` // a mirror to download it from
	QEMU                string `toml:"qemu"`                 // the binary
	AllowOther          bool   `toml:"allow_other"`          // let every user into the mount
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

func parseConfig(text []byte) (Config, error) {
	var config Config
	meta, err := toml.NewDecoder(bytes.NewReader(text)).Decode(&config)
	if unknown := meta.Undecoded(); err == nil && len(unknown) > 0 {
		err = fmt.Errorf("unknown key %q; remove it, or check its spelling", unknown[0].String())
	}
	return config, err
}

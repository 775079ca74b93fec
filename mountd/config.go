package mountd

import (
	"fmt"
	"strings"
	"time"

	"github.com/BurntSushi/toml"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"harness/mountd/internal/core/backend"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/feature/egress"
	"harness/mountd/internal/ops"
	"harness/mountd/internal/view/api"
	"harness/vmm"
)

// Config is the home's config.toml.
type Config struct {
	Backend    string `toml:"backend"`     // of sandboxes that name none; empty for the best
	AllowOther bool   `toml:"allow_other"` // let every user into the mount
	Net        string `toml:"net"`         // the policy of sandboxes that have none; empty for public
	NoSpare    bool   `toml:"no_spare"`    // keep no VMM ahead of a create, a checkout or a fork

	KeepRemoved *Period `toml:"keep_removed"` // for how long a removal can be undone

	// Backends holds the keys that back ends have registered, such as qemu.
	Backends map[string]string `toml:"-"`

	Listen    string   `toml:"listen"`     // as in Options
	ListenE2B string   `toml:"listen_e2b"` // likewise
	TLSCert   string   `toml:"tls_cert"`   // a PEM file; a relative path starts at the home
	TLSKey    string   `toml:"tls_key"`    // likewise
	Operators []string `toml:"operators"`  // the Ethereum addresses that may log in
	Limits    Limits   `toml:"limits"`

	URL   string `toml:"url"`   // of the daemon that the CLI talks to; empty for this home's
	Token string `toml:"token"` // that the CLI sends there
}

// Limits bound what a daemon takes on. Zero means the default.
type Limits struct {
	Body         Bytes `toml:"body"`
	Upload       Bytes `toml:"upload"`
	Rate         int   `toml:"rate"`
	Sessions     int   `toml:"sessions"`
	Sandboxes    int   `toml:"sandboxes"`
	Memory       Bytes `toml:"memory"`
	Starts       int   `toml:"starts"`
	GuestForks   int   `toml:"guest_forks"`
	GuestCommits int   `toml:"guest_commits"`
}

// Bytes is a size that may be written like "512M".
type Bytes int64

// UnmarshalText implements encoding.TextUnmarshaler.
func (b *Bytes) UnmarshalText(text []byte) error {
	size, err := ops.ParseSize(string(text))
	*b = Bytes(size)
	return err
}

// A Period is a time that is written like "7d", or "off" for zero.
type Period time.Duration

// UnmarshalText implements encoding.TextUnmarshaler.
func (p *Period) UnmarshalText(text []byte) error {
	duration, err := ops.ParsePeriod(string(text))
	*p = Period(duration)
	return err
}

func (c Config) keepRemoved() time.Duration {
	if c.KeepRemoved == nil {
		return sandbox.DefaultKeepRemoved
	}
	return time.Duration(*c.KeepRemoved)
}

func (l Limits) ofAPI() api.Limits {
	return api.Limits{Body: int64(l.Body), Upload: int64(l.Upload), Rate: l.Rate, Sessions: l.Sessions}
}

func (l Limits) ofOps() ops.Limits {
	return ops.Limits{GuestForks: l.GuestForks, GuestCommits: l.GuestCommits}
}

func (l Limits) ofCore() sandbox.Limits {
	return sandbox.Limits{Sandboxes: l.Sandboxes, Memory: int64(l.Memory), Starts: l.Starts}
}

const maxCount = 1_000_000_000

// check refuses a zero that was written, which could mean "none" or "no limit".
func (l Limits) check(meta toml.MetaData) error {
	for key, count := range map[string]int{"rate": l.Rate, "sessions": l.Sessions, "sandboxes": l.Sandboxes, "starts": l.Starts,
		"guest_forks": l.GuestForks, "guest_commits": l.GuestCommits} {
		if count < 0 || count > maxCount || count == 0 && meta.IsDefined("limits", key) {
			return fmt.Errorf("limits.%s is %d; give 1 to %d, or remove it for the default", key, count, maxCount)
		}
	}
	for key, size := range map[string]Bytes{"body": l.Body, "upload": l.Upload, "memory": l.Memory} {
		if size == 0 && meta.IsDefined("limits", key) {
			return fmt.Errorf("limits.%s is 0; give a size such as \"512M\", or remove it for the default", key)
		}
	}
	return nil
}

func parseConfig(saved []byte) (config Config, err error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), saved)
	if err != nil {
		return config, err
	}
	meta, err := toml.Decode(string(text), &config)
	if err != nil {
		return config, err
	}
	if config.Backends, err = backendSettings(string(text), meta.Undecoded()); err != nil {
		return config, err
	}
	if driver, _ := vmm.Lookup(config.Backend); driver.SharesKernel {
		return config, fmt.Errorf("backend: a %[1]s shares the host's kernel, so it can't be the default; give backend=%[1]s to create", driver.Name)
	}
	if meta.IsDefined("net") {
		if _, err := egress.ParsePolicy(config.Net); err != nil {
			return config, fmt.Errorf("net: %w", err)
		}
	}
	return config, config.Limits.check(meta)
}

// backendSettings reads the keys that Config has no field for. Each must be a back end's.
func backendSettings(text string, keys []toml.Key) (map[string]string, error) {
	if len(keys) == 0 {
		return nil, nil
	}
	var values map[string]toml.Primitive
	meta, err := toml.Decode(text, &values)
	if err != nil {
		return nil, err
	}
	settings := map[string]string{}
	for _, key := range keys {
		name := strings.ToLower(key.String())
		if !backend.IsSetting(name) {
			return nil, fmt.Errorf("unknown key %q; remove it, or check its spelling and the [section] that it is under", key.String())
		}
		var value string
		if err := meta.PrimitiveDecode(values[key[0]], &value); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		settings[name] = value
	}
	return settings, nil
}

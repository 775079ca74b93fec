// Package secret keeps the values that guests use but never hold, and the
// certificate authority that lets the daemon put them into their requests.
//
// Everything is in one encrypted file, beside its key. That keeps values out
// of a search or a stray copy of the file, not from someone who can read the
// whole folder. A value leaves the package only inside an egress.Secret, and no
// error quotes one.
package secret

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/feature/egress"
)

// All is the owner of the secrets that every sandbox has.
const All = ""

const (
	minValue   = 4 // anything shorter would be scrubbed out of every response
	maxValue   = 8 << 10
	maxName    = 128
	maxHosts   = 64
	maxSecrets = 128 // of one owner
)

// A Vault is the secrets of one home. Only one process may have it open.
type Vault struct {
	file           sealedFile
	placeholderKey []byte
	authority      *authority

	changing sync.Mutex
	// What contents points to never changes, so a request does not wait for a
	// change to reach the disk.
	contents atomic.Pointer[contents]
}

type contents struct {
	CA     []byte                      `json:"ca"`
	CAKey  []byte                      `json:"ca_key"`
	Owners map[string]map[string]entry `json:"owners"`
}

type entry struct {
	Hosts []egress.Rule `json:"hosts"`
	Value []byte        `json:"value"`
}

// Info is all that can be told about a secret.
type Info struct {
	Name        string   `json:"name"`
	Hosts       []string `json:"hosts"`
	Placeholder string   `json:"placeholder"`
	Shared      bool     `json:"shared"` // it is the one that all sandboxes have
	HasValue    bool     `json:"has_value"`
}

// Open returns the vault in dir, and makes it if there is none.
func Open(dir string) (*Vault, error) {
	file, placeholderKey, err := openSealed(dir)
	if err != nil {
		return nil, err
	}
	stored, err := file.load()
	if err != nil {
		return nil, err
	}
	if stored == nil {
		stored = &contents{Owners: map[string]map[string]entry{}}
		if stored.CA, stored.CAKey, err = newAuthority(); err != nil {
			return nil, err
		}
		if err := file.save(stored); err != nil {
			return nil, err
		}
	}
	v := &Vault{file: file, placeholderKey: placeholderKey}
	v.contents.Store(stored)
	if v.authority, err = openAuthority(stored.CA, stored.CAKey); err != nil {
		return nil, err
	}
	return v, nil
}

// Set makes or changes a secret. Nil hosts or a nil value stay as they are, so
// the two may come apart. What a sandbox's secret lacks, it takes from the one
// of that name that all have.
func (v *Vault) Set(owner, name string, hosts []string, value []byte) error {
	if err := checkName(name); err != nil {
		return err
	}
	rules, err := parseHosts(hosts)
	if err != nil {
		return err
	}
	if value != nil {
		value = []byte(trim(string(value)))
		if len(value) < minValue || len(value) > maxValue {
			return fs.Errorf(syscall.EINVAL, "the value of %s must have from %d to %d bytes", name, minValue, maxValue)
		}
		if slices.ContainsFunc(value, func(b byte) bool { return b < ' ' || b == 0x7f }) {
			return fs.Errorf(syscall.EINVAL, "the value of %s goes into an HTTP header, so it must be one line without control characters", name)
		}
	}
	return v.change(owner, func(entries map[string]entry) error {
		if entries[name] = (entry{rules, value}).over(entries[name]); len(entries) > maxSecrets {
			return fs.Errorf(syscall.EDQUOT, "there are %d secrets already; remove one first", maxSecrets)
		}
		return nil
	})
}

// trim takes a value as an editor saves it or a user pastes it.
func trim(value string) string { return strings.Trim(strings.TrimPrefix(value, "\ufeff"), " \t\r\n") }

// over returns e with what it lacks taken from below.
func (e entry) over(below entry) entry {
	if len(e.Hosts) == 0 {
		e.Hosts = below.Hosts
	}
	if len(e.Value) == 0 {
		e.Value = below.Value
	}
	return e
}

// checkName does not quote a bad name, which may be NAME=VALUE typed by habit.
func checkName(name string) error {
	const letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_"
	if name == "" || len(name) > maxName || !strings.Contains(letters, name[:1]) || strings.Trim(name, letters+"0123456789") != "" {
		return fs.Errorf(syscall.EINVAL, "a secret is named like an environment variable, as in API_TOKEN, and its value is given apart")
	}
	return nil
}

func parseHosts(hosts []string) (rules []egress.Rule, err error) {
	if len(hosts) > maxHosts {
		return nil, fs.Errorf(syscall.EINVAL, "a secret has at most %d hosts", maxHosts)
	}
	for i, host := range hosts {
		rule, err := egress.ParseRule(host)
		if err != nil { // it may be the value
			return nil, fs.Errorf(syscall.EINVAL, "host %d%s", i+1, strings.TrimPrefix(err.Error(), strconv.Quote(host)))
		}
		if !rule.Specific() {
			return nil, fs.Errorf(syscall.EINVAL, "%s is too wide for a secret; name a host, as in api.example.com or *.example.com", rule)
		}
		if !slices.Contains(rules, rule) {
			rules = append(rules, rule)
		}
	}
	return rules, nil
}

// Remove removes one of the owner's own secrets.
func (v *Vault) Remove(owner, name string) error {
	return v.change(owner, func(entries map[string]entry) error {
		if _, ok := entries[name]; ok {
			delete(entries, name)
			return nil
		}
		if _, shared := v.contents.Load().Owners[All][name]; shared {
			return fs.Errorf(syscall.ENOENT, "the secret %s belongs to all sandboxes, and can only be removed for all", name)
		}
		return fs.Errorf(syscall.ENOENT, "there is no secret named %s", name)
	})
}

// Copy gives a fork the secrets of its source.
func (v *Vault) Copy(from, to string) error {
	return v.change(to, func(entries map[string]entry) error {
		maps.Copy(entries, v.contents.Load().Owners[from])
		return nil
	})
}

// Forget removes all of the owner's own secrets.
func (v *Vault) Forget(owner string) error {
	return v.change(owner, func(entries map[string]entry) error {
		clear(entries)
		return nil
	})
}

// change lets edit work on a copy, which counts once it is on the disk.
func (v *Vault) change(owner string, edit func(map[string]entry) error) error {
	v.changing.Lock()
	defer v.changing.Unlock()
	next := *v.contents.Load()
	entries := map[string]entry{}
	maps.Copy(entries, next.Owners[owner])
	if err := edit(entries); err != nil || len(entries)+len(next.Owners[owner]) == 0 {
		return err
	}
	next.Owners = maps.Clone(next.Owners)
	if next.Owners[owner] = entries; len(entries) == 0 {
		delete(next.Owners, owner)
	}
	if err := v.file.save(&next); err != nil {
		return err
	}
	v.contents.Store(&next)
	return nil
}

// visit calls use for each secret that the owner has, in order of name.
func (v *Vault) visit(owner string, use func(name string, e entry, shared bool)) {
	owners := v.contents.Load().Owners
	names := slices.AppendSeq(slices.Collect(maps.Keys(owners[owner])), maps.Keys(owners[All]))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		own, has := owners[owner][name]
		use(name, own.over(owners[All][name]), !has || owner == All)
	}
}

// List describes the owner's secrets and those that all have.
func (v *Vault) List(owner string) []Info {
	infos := []Info{}
	v.visit(owner, func(name string, e entry, shared bool) {
		info := Info{Name: name, Hosts: []string{}, Placeholder: v.placeholder(name), Shared: shared, HasValue: len(e.Value) > 0}
		for _, host := range e.Hosts {
			info.Hosts = append(info.Hosts, host.String())
		}
		infos = append(infos, info)
	})
	return infos
}

// Env returns NAME=placeholder for each secret in List.
func (v *Vault) Env(owner string) (env []string) {
	v.visit(owner, func(name string, _ entry, _ bool) { env = append(env, name+"="+v.placeholder(name)) })
	return env
}

// Secrets returns those in List that have hosts and a value.
func (v *Vault) Secrets(owner string) (secrets []egress.Secret) {
	v.visit(owner, func(name string, e entry, _ bool) {
		if len(e.Hosts) > 0 && len(e.Value) > 0 {
			secrets = append(secrets, egress.Secret{
				Name: name, Placeholder: v.placeholder(name), Hosts: e.Hosts,
				Value: func() string { return string(e.Value) },
			})
		}
	})
	return secrets
}

// placeholder depends on neither the value nor the owner, so one that a
// process remembers still works in a fork, and after the value has changed.
func (v *Vault) placeholder(name string) string {
	mac := hmac.New(sha256.New, v.placeholderKey)
	mac.Write([]byte(name))
	return fmt.Sprintf("harness_secret_%x", mac.Sum(nil)[:16])
}

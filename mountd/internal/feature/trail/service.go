package trail

import (
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"harness/fs"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/feature/secret"
	"harness/mountd/wire"
)

// A Service records what the core and the operations tell it, less any secret.
// It is an extension of the core.
type Service struct {
	sandbox.NoHooks
	log   *Log
	vault *secret.Vault
}

// Open opens the trails in a host's home.
func Open(host *sandbox.Host, vault *secret.Vault) *Service {
	v := &Service{log: OpenLog(filepath.Join(host.Dir, "events"), host.Log), vault: vault}
	v.Witness(nil, sandbox.Happening{Action: "daemon-start", Facts: sandbox.Facts{"version": host.Version}})
	return v
}

// Close comes after the host's.
func (v *Service) Close() {
	v.Witness(nil, sandbox.Happening{Action: "daemon-end"})
	v.log.Close()
}

// Name implements sandbox.Extension.
func (*Service) Name() string { return "trail" }

// Removed implements sandbox.Extension. It also hears of those that no request named.
func (v *Service) Removed(s sandbox.Handle) { v.Witness(s, sandbox.Happening{Action: "removed"}) }

// Restored implements sandbox.Extension.
func (v *Service) Restored(s sandbox.Handle) { v.Witness(s, sandbox.Happening{Action: "restored"}) }

// Forget implements sandbox.Extension. The trail stays.
func (v *Service) Forget(id string) error {
	v.AddLast(id, Daemon, "deleted")
	return nil
}

// AddLast adds to the trail of a sandbox that is gone, if it has one.
func (v *Service) AddLast(id, who, action string) {
	name, lanes := v.log.describe(id)
	if len(lanes) == 0 {
		return
	}
	lane := laneOf(nil, who, nil)
	if who == Daemon && !slices.Contains(lanes, lane) { // as for a guest's fork that is still there
		lane = lanes[0]
	}
	v.log.Add(lane, wire.TrailEvent{Sandbox: name, SandboxID: id, Who: who, Action: action})
}

// Find is as in Log.
func (v *Service) Find(idOrName string) (string, bool) { return v.log.Find(idOrName) }

// Follow is as in Log.
func (v *Service) Follow(id string) *Reader { return v.log.Follow(id) }

// Witness implements sandbox.Witness. For a nil sandbox it adds to the daemon's trail.
func (v *Service) Witness(s sandbox.Handle, h sandbox.Happening) {
	event := wire.TrailEvent{Who: h.Who, Action: h.Action, Facts: map[string]string{}}
	if event.Who == "" {
		event.Who = Daemon
	}
	// An error's sentence may quote anything, so only its kind is kept.
	if h.Err != nil {
		event.Error = unix.ErrnoName(fs.Errno(h.Err))
	}
	owner, env := secret.All, h.Env
	if s != nil {
		event.Sandbox, event.SandboxID = s.Name(), s.ID()
		owner, env = s.ID(), append(env[:len(env):len(env)], s.Info().Settings.Env...)
	}
	secrets := v.vault.Values(owner)
	for key, value := range h.Facts {
		if value != "" {
			event.Facts[key] = cleanFact(value, secrets)
		}
	}
	if len(h.Command) > 0 {
		event.Facts["command"] = outline(h.Command, append(secrets, valuesOf(env)...))
	}
	v.log.Add(laneOf(s, event.Who, h.Err), event)
}

func valuesOf(env []string) (values []string) {
	for _, pair := range env {
		_, value, _ := strings.Cut(pair, "=")
		values = append(values, value)
	}
	return values
}

func laneOf(s sandbox.Handle, who string, err error) Lane {
	kind, _, _ := strings.Cut(strings.TrimPrefix(who, "ssh:"), ":")
	switch errno := fs.Errno(err); {
	// A guest can make forks without end, and the daemon has something to say of each.
	case kind == "guest" || kind == Daemon && s != nil && len(s.ForkedBy()) > 0:
		return GuestLane
	case s != nil && s.Throwaway() && kind != "stranger" && errno != syscall.EPERM && errno != syscall.EACCES:
		return ThrowawayLane
	case kind == "tree" || kind == "socket":
		return OwnerLane
	// Any caller can give these something to do.
	case kind == Daemon || kind == "agent":
		return DaemonLane
	case kind == "stranger" || errno == syscall.EPERM || errno == syscall.EACCES:
		return RefusedLane
	}
	return TokenLane
}

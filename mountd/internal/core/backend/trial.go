package backend

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"harness/fs"
	"harness/vmm"
)

const (
	// patientLimit is for a boot that should work, so that load can't fail it.
	patientLimit = 2 * time.Minute
	// briefLimit is for KVM on a CPU with neither VT-x nor AMD-V. That is known
	// to run only kernels made for it, and every first use pays this wait.
	briefLimit = 3 * time.Second
	// doubtLasts is how long a failure stands that may have been bad luck.
	doubtLasts = 10 * time.Minute
	// trialVersion rises when a trial asks for more, so that no earlier verdict counts.
	trialVersion = 2
)

// errUntried marks a failure to build the trial machine, which says nothing about a VMM.
var errUntried = errors.New("no trial boot was possible")

// A verdict is the remembered outcome of a trial.
type verdict struct {
	Failure string    `json:"failure,omitempty"`
	Booted  bool      `json:"booted,omitempty"` // the failure came later
	Until   time.Time `json:"until,omitzero"`   // set when in doubt
}

func (v verdict) err() error {
	if v.Failure == "" {
		return nil
	}
	return fs.Errorf(syscall.ENOTSUP, "%s", v.Failure)
}

// try returns nil if the candidate boots, captures and restores a guest.
func (c *Chooser) try(ctx context.Context, found candidate, again bool) error {
	path := c.verdictPath(found)
	if v, ok := recall(path); ok && !again {
		return v.err()
	}
	select {
	case c.trying <- struct{}{}:
		defer func() { <-c.trying }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if v, ok := recall(path); ok && !again {
		return v.err()
	}
	v, err := c.judge(ctx, found)
	if err != nil {
		return err
	}
	c.opts.Log.Info("trial", "backend", found.String(), "works", v.Failure == "", "failure", v.Failure)
	if err := remember(path, v); err != nil {
		c.opts.Log.Warn("the trial's verdict can't be remembered", "error", err)
	}
	return v.err()
}

// judge tries the candidate. Only a guest that stays silent with every chance
// to answer condemns it for good.
func (c *Chooser) judge(ctx context.Context, found candidate) (verdict, error) {
	unassisted := found.accel == vmm.KVM && !c.host.assistsVirtualization()
	limit := patientLimit
	if unassisted {
		limit = briefLimit
	}
	err := c.host.try(ctx, found.backend, limit)
	silent := fmt.Sprintf("a trial guest did not answer within %v", limit)
	failed := "a trial boot failed: "
	late, booted := errors.AsType[lateError](err)
	if booted {
		silent = fmt.Sprintf("a trial guest booted, but its %s did not finish within %v", late.step, patientLimit)
		failed = fmt.Sprintf("a trial guest booted, but its %s failed: ", late.step)
	}
	doubt := time.Now().Add(doubtLasts)
	switch {
	case err == nil:
		return verdict{}, nil
	case ctx.Err() != nil:
		return verdict{}, ctx.Err()
	case errors.Is(err, errUntried):
		return verdict{}, err
	case !errors.Is(err, context.DeadlineExceeded):
		return verdict{Failure: failed + err.Error(), Booted: booted, Until: doubt}, nil
	case unassisted && !booted:
		return verdict{Failure: silent + "; /dev/kvm opens, but the CPU offers neither VT-x nor AMD-V"}, nil
	case c.host.busy():
		return verdict{Failure: silent + ", while the host was busy", Booted: booted, Until: doubt}, nil
	}
	return verdict{Failure: silent, Booted: booted}, nil
}

// verdictPath is named after all that the verdict depends on.
func (c *Chooser) verdictPath(found candidate) string {
	key := sha256.Sum256(fmt.Appendf(nil, "%d %s %+v %v", trialVersion, found.key, found.backend.Platform(), c.host.assistsVirtualization()))
	return filepath.Join(c.opts.Cache.Dir, "trials", fmt.Sprintf("%s-%s-%x.json", found.name, found.accel, key[:12]))
}

func recall(path string) (v verdict, ok bool) {
	data, err := os.ReadFile(path)
	if err != nil || json.Unmarshal(data, &v) != nil {
		return verdict{}, false
	}
	return v, v.Until.IsZero() || time.Now().Before(v.Until)
}

// remember need not be atomic: a torn file does not parse, and costs one more trial.
func remember(path string, v verdict) error {
	data, err := json.Marshal(v)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o644)
}

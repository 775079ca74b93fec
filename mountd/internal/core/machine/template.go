package machine

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"harness/fs"
	"harness/guest"
	"harness/vmm"
)

const templateRepos = "template/"

// A template is a machine that has booted once, so that making a sandbox is a
// restore. There is one for each shape and VMM, replaced when its source changes.
type template struct {
	Source   string    `json:"source"` // a digest of the kernel, init, image and platform
	Snapshot Snapshot  `json:"snapshot"`
	Built    time.Time `json:"built"`
}

// Template returns a booted machine of that shape, after handing it to pin.
func (p *Pool) Template(shape Shape, backendName string, pin func(Snapshot)) (Snapshot, error) {
	// A wrong back end is refused before the image, which may take minutes to fetch.
	backend, err := p.config.Backends.Backend(p.ctx, backendName)
	if err != nil {
		return Snapshot{}, err
	}
	image, err := p.config.Images.Image(p.ctx, shape.Image, shape.Capabilities)
	if err != nil {
		return Snapshot{}, err
	}
	if shape.Disk < image.MinDisk && shape.Disk == DefaultShape().Disk {
		shape.Disk += roundUp(image.MinDisk)
	}
	if shape.Disk < image.MinDisk {
		return Snapshot{}, fs.Errorf(syscall.EINVAL, "disk is %s, and the image %s needs at least %s",
			FormatSize(shape.Disk), shape.Image, FormatSize(roundUp(image.MinDisk)))
	}
	return p.TemplateOf(image, shape, backend, pin)
}

// TemplateOf is Template for an image that fits the shape's disk.
func (p *Pool) TemplateOf(image Image, shape Shape, backend vmm.Backend, pin func(Snapshot)) (Snapshot, error) {
	kernel, err := p.kernelDigest()
	if err != nil {
		return Snapshot{}, err
	}
	shape.Env, shape.WorkDir, shape.Start, shape.Capabilities = image.Env, image.WorkDir, image.Start, nil
	shape = shape.WithUser(image.User, "")
	platform := backend.Platform()
	repo := fmt.Sprintf("%s%s/%d/%d/%d/%s", templateRepos, templateKey(image.Name), shape.CPUs, shape.Memory, shape.Disk, platform.VMM)
	source := fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, kernel, image.Digest, image.Start, image.Env, image.User, platform)))

	// Whoever comes while it is being built waits, and then finds it.
	slot := p.templateSlot(repo)
	slot.mu.Lock()
	defer slot.mu.Unlock()
	if slot.Source != source || slot.Snapshot.Format != Format {
		p.config.Log.Info("booting a template", "image", shape.Image)
		built, err := p.buildTemplate(backend, shape, image, repo, source)
		if err != nil {
			return Snapshot{}, err
		}
		slot.template = built
		p.background.Go(p.trimTemplates)
	}
	slot.used = time.Now()
	snap, plain := slot.Snapshot, slot.Snapshot
	snap.template = &plain
	pin(snap)
	return snap, nil
}

// kernelDigest is worked out once for each daemon, as that takes reading the whole of init.
func (p *Pool) kernelDigest() (string, error) {
	if digest := p.kernel.Load(); digest != nil {
		return *digest, nil
	}
	_, digest, err := p.config.Images.Kernel(p.ctx)
	if err == nil {
		p.kernel.Store(&digest)
	}
	return digest, err
}

func (p *Pool) buildTemplate(backend vmm.Backend, shape Shape, image Image, repo, source string) (template, error) {
	dir, err := os.MkdirTemp(p.config.Scratch, "template")
	if err != nil {
		return template{}, err
	}
	defer os.RemoveAll(dir)
	tx := p.config.Store.Begin()
	defer tx.Close()
	base, err := p.importDisk(tx, image, shape.Disk, filepath.Join(dir, "image"))
	if err != nil {
		return template{}, err
	}
	disk, err := p.config.Store.OpenView(base, filepath.Join(dir, "disk"), 0)
	if err != nil {
		return template{}, err
	}
	defer disk.Close()
	m, err := p.Boot(backend, shape, disk)
	if err != nil {
		return template{}, err
	}
	defer m.End()
	if err := m.warmUp(p.ctx); err != nil {
		return template{}, err
	}
	m.noteHome(p.ctx)
	if err := m.StartServices(p.ctx); err != nil {
		return template{}, err
	}
	taken, err := m.capture(p.ctx)
	if err != nil {
		return template{}, err
	}
	if taken.unfrozen {
		return template{}, fs.Errorf(syscall.ETIMEDOUT, "the new guest did not settle within %s; try again when the host is less busy", freezeTime)
	}
	built := template{Source: source, Built: time.Now()}
	if built.Snapshot, err = taken.store(tx); err != nil {
		return template{}, err
	}
	state, err := json.Marshal(built)
	if err != nil {
		return template{}, err
	}
	tx.SetState(repo, state, slices.Collect(maps.Values(built.Snapshot.Trees)))
	return built, tx.Commit()
}

// warmUp runs a first command, so that no sandbox has to read the shell from disk.
func (m *Machine) warmUp(ctx context.Context) error {
	if _, err := m.Wake(ctx, "harness"); err != nil {
		return err
	}
	return m.Ask(ctx, answerTime, func(ctx context.Context) error {
		command := guest.Command{ID: "warm-up", Script: []byte("env true"), Env: m.shape.Env, Dir: "/"}
		process, err := m.client.Start(ctx, command)
		if err != nil {
			return err
		}
		client := m.client // a spare has let go of it by the time that this may run
		defer context.AfterFunc(ctx, func() { _ = client.Close() })()
		_, err = process.Copy(io.Discard, io.Discard)
		m.client.Release(command.ID)
		return err
	})
}

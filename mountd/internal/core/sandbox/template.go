package sandbox

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"harness/cas"
	"harness/fs"
	"harness/guest"
	"harness/vmm"
)

const templateRepos = "template/"

// A template is a machine that has booted once, so that making a sandbox is a
// restore. There is one for each shape and VMM, replaced when its source changes.
type template struct {
	Source   string    `json:"source"` // a digest of the kernel, init, image and platform
	Snapshot snapshot  `json:"snapshot"`
	Built    time.Time `json:"built"`
}

// template returns a booted machine of that shape, after handing it to pin.
func (h *Host) template(shape Shape, backendName string, pin func(snapshot)) (snapshot, error) {
	image, err := h.Images.Image(h.ctx, shape.Image, shape.Capabilities)
	if err != nil {
		return snapshot{}, err
	}
	if shape.Disk < image.MinDisk && shape.Disk == DefaultShape().Disk {
		shape.Disk += roundUp(image.MinDisk)
	}
	if shape.Disk < image.MinDisk {
		return snapshot{}, fs.Errorf(syscall.EINVAL, "disk is %s, and the image %s needs at least %s",
			FormatSize(shape.Disk), shape.Image, FormatSize(roundUp(image.MinDisk)))
	}
	backend, err := h.Backends.Backend(h.ctx, backendName)
	if err != nil {
		return snapshot{}, err
	}
	kernel, err := h.kernelDigest()
	if err != nil {
		return snapshot{}, err
	}
	shape.Env, shape.WorkDir, shape.Start, shape.Capabilities = image.Env, image.WorkDir, image.Start, nil
	platform := backend.Platform()
	repo := fmt.Sprintf("%s%s/%d/%d/%d/%s", templateRepos, templateKey(image.Name), shape.CPUs, shape.Memory, shape.Disk, platform.VMM)
	source := fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, kernel, image.Digest, image.Start, image.Env, platform)))

	// Whoever comes while it is being built waits, and then finds it.
	slot := h.templateSlot(repo)
	slot.mu.Lock()
	defer slot.mu.Unlock()
	if slot.Source != source || slot.Snapshot.Format != format {
		h.Log.Info("booting a template", "image", shape.Image)
		built, err := h.buildTemplate(backend, shape, image, repo, source)
		if err != nil {
			return snapshot{}, err
		}
		slot.template = built
		h.background.Go(h.trimTemplates)
	}
	slot.used = time.Now()
	snap, plain := slot.Snapshot, slot.Snapshot
	snap.template = &plain
	pin(snap)
	return snap, nil
}

// kernelDigest is worked out once for each daemon, as that takes reading the whole of init.
func (h *Host) kernelDigest() (string, error) {
	if digest := h.kernel.Load(); digest != nil {
		return *digest, nil
	}
	_, digest, err := h.Images.Kernel(h.ctx)
	if err == nil {
		h.kernel.Store(&digest)
	}
	return digest, err
}

func (h *Host) buildTemplate(backend vmm.Backend, shape Shape, image Image, repo, source string) (template, error) {
	dir, err := os.MkdirTemp(h.scratchDir(), "template")
	if err != nil {
		return template{}, err
	}
	defer os.RemoveAll(dir)
	tx := h.Store.Begin()
	defer tx.Close()
	base, err := h.importDisk(tx, image, shape.Disk, filepath.Join(dir, "image"))
	if err != nil {
		return template{}, err
	}
	disk, err := h.Store.OpenView(base, filepath.Join(dir, "disk"), 0)
	if err != nil {
		return template{}, err
	}
	defer disk.Close()
	v, err := h.boot(backend, shape, disk)
	if err != nil {
		return template{}, err
	}
	defer v.discard()
	defer v.client.Close()
	if err := v.warmUp(h.ctx); err != nil {
		return template{}, err
	}
	if err := v.startServices(h.ctx, image.Start); err != nil {
		return template{}, err
	}
	taken, err := v.capture(h.ctx)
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
func (v *vm) warmUp(ctx context.Context) error {
	if _, err := v.wake(ctx, "harness"); err != nil {
		return err
	}
	return v.ask(ctx, answerTime, func(ctx context.Context) error {
		command := guest.Command{ID: "warm-up", Script: []byte("env true"), Env: v.shape.Env, Dir: "/"}
		process, err := v.client.Start(ctx, command)
		if err != nil {
			return err
		}
		client := v.client // a spare has let go of it by the time that this may run
		defer context.AfterFunc(ctx, func() { _ = client.Close() })()
		_, err = process.Copy(io.Discard, io.Discard)
		v.client.Release(command.ID)
		return err
	})
}

func (h *Host) importDisk(tx *cas.Tx, image Image, size int64, path string) (cas.Root, error) {
	if err := image.WriteDisk(h.ctx, size, path); err != nil {
		return cas.Root{}, err
	}
	file, err := os.Open(path)
	if err != nil {
		return cas.Root{}, err
	}
	defer file.Close()
	extents, err := dataExtents(file)
	if err != nil {
		return cas.Root{}, err
	}
	return tx.WriteTree(cas.Empty(size), size, file, extents)
}

// dataExtents lists the chunks of a sparse file that are not holes.
func dataExtents(file *os.File) ([]cas.Extent, error) {
	var extents []cas.Extent
	for end := int64(0); ; {
		start, err := file.Seek(end, unix.SEEK_DATA)
		if errors.Is(err, syscall.ENXIO) {
			return extents, nil
		}
		if err == nil {
			end, err = file.Seek(start, unix.SEEK_HOLE)
		}
		if err != nil {
			return nil, err
		}
		start, end = start/cas.ChunkSize*cas.ChunkSize, (end+cas.ChunkSize-1)/cas.ChunkSize*cas.ChunkSize
		extents = append(extents, cas.Extent{Offset: start, Length: end - start})
	}
}

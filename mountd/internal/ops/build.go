package ops

import (
	"cmp"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
	"unicode/utf8"

	"harness/fs"
	"harness/mountd/buildcontext"
	"harness/mountd/image"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/feature/build"
	"harness/mountd/internal/feature/build/dockerfile"
	"harness/mountd/wire"
)

func buildRows() []Operation {
	return []Operation{row(Build{}, Managing), row(CommitImage{}, Managing), row(BuiltImages{}, Inspecting), row(TagImage{}, Administering)}
}

const usualReadyTimeout = 5 * time.Minute

// Build makes an image from a Dockerfile, or from a recipe.
type Build struct {
	Global
	wire.Build
	// These are as in a build.Order.
	Recipe *dockerfile.Recipe `json:"recipe"`
	Also   []string           `json:"also"`
	ID     string             `json:"id"`
}

// A Builder does the work. It reads the context from tar, unless the request
// named a folder, and tells report of each step and each line of output.
type Builder func(tar io.Reader, report func(wire.BuildEvent)) (wire.Image, error)

func (r Build) run(c *call) (Builder, error) {
	order, err := c.buildOrder(r)
	if err != nil {
		return nil, err
	}
	var folder buildcontext.Folder
	if r.Dir != "" {
		if folder, err = c.openContext(r.Dir, r.File); err != nil {
			return nil, err
		}
	}
	return func(tar io.Reader, report func(wire.BuildEvent)) (wire.Image, error) {
		order.Context, order.Report = tar, report
		if r.Dir != "" {
			packed := folder.Reader()
			defer packed.Close()
			order.Context, order.File = packed, buildcontext.PackedFile
		}
		built, err := c.features.Builds.Build(c.ctx, order)
		return describeBuilt(built), err
	}, nil
}

// BuiltImages lists those that the caller may use, with all that is known of them.
type BuiltImages struct{ Global }

func (BuiltImages) run(c *call) ([]sandbox.Built, error) {
	return slices.DeleteFunc(c.host.ListBuilt(), func(b sandbox.Built) bool { return c.checkBuilt(b) != nil }), nil
}

// TagImage gives a built image another name.
type TagImage struct {
	Global
	Name string `json:"name"`
	wire.Tag
}

func (r TagImage) run(c *call) (wire.Image, error) {
	if r.As == "" {
		return wire.Image{}, errMissing("as")
	}
	if err := build.CheckName(r.As); err != nil {
		return wire.Image{}, err
	}
	built, err := c.features.Builds.Tag(r.Name, r.As)
	return describeBuilt(built), err
}

func describeBuilt(b sandbox.Built) wire.Image {
	return wire.Image{Name: b.Name, Digest: b.Digest(), Size: b.Size, Made: b.Made}
}

func (c *call) buildOrder(r Build) (order build.Order, err error) {
	body := r.Build
	if body.Name == "" {
		return order, errMissing("name")
	}
	for _, name := range append([]string{body.Name}, r.Also...) {
		if err := cmp.Or(build.CheckName(name), c.checkBuiltName(name)); err != nil {
			return order, err
		}
	}
	d, err := c.buildDraft(body.Keys)
	if err != nil {
		return order, err
	}
	order = build.Order{Name: body.Name, Also: r.Also, ID: r.ID, Recipe: r.Recipe,
		File: body.File, Target: body.Target, NoCache: body.NoCache, Args: map[string]string{},
		Shape: d.Shape, DiskGiven: len(body.Keys["disk"]) > 0, Backend: d.Backend, Net: d.Settings.Net,
		Maker: c.maker(), MayUse: c.checkBase, By: c.who(c.caller)}
	for _, pair := range body.Args {
		name, value, isPair := strings.Cut(pair, "=")
		if !isPair || name == "" || strings.Contains(pair, "\x00") || !utf8.ValidString(pair) {
			return order, fs.Errorf(syscall.EINVAL, "an argument is KEY=VALUE, in UTF-8 and with no NUL byte")
		}
		order.Args[name] = value
	}
	order.Service, err = serviceOf(r)
	return order, err
}

// maker is how an image remembers the caller's rights. It is empty if they cover every name.
func (c *call) maker() string {
	return strings.Join(slices.Sorted(slices.Values(c.caller.Rights.Sandboxes)), ",")
}

func (c *call) buildDraft(keys wire.Keys) (d *draft, err error) {
	for _, name := range slices.Sorted(maps.Keys(keys)) {
		if !slices.Contains(wire.BuildKeys(), name) {
			return nil, fs.Errorf(syscall.EINVAL, "unknown key %.40q; of the keys of create, a build takes %s", name, strings.Join(wire.BuildKeys(), ", "))
		}
	}
	d = &draft{Order: sandbox.Order{Shape: sandbox.DefaultShape()}}
	if err = c.checkKeys(keys, atCreate); err == nil {
		err = c.applyKeys(d, keys)
	}
	if err == nil {
		d.Shape, err = d.Shape.Checked()
	}
	return d, err
}

func serviceOf(body Build) (service sandbox.Service, err error) {
	service = sandbox.Service{Start: strings.TrimSpace(body.Start), Ready: strings.TrimSpace(body.Ready), Patience: usualReadyTimeout}
	switch {
	case service.Start == "" && service.Ready == "" && body.ReadyTimeout == "":
		return sandbox.Service{}, nil
	case service.Start == "" && body.Recipe == nil:
		return service, fs.Errorf(syscall.EINVAL, "a readiness check needs a start command")
	case len(service.Start)+len(service.Ready) > maxService || strings.Contains(service.Start+service.Ready, "\x00"):
		return service, fs.Errorf(syscall.EINVAL, "start and ready have at most %s between them, and no NUL byte; put more in a script of the image",
			sandbox.FormatSize(maxService))
	case body.ReadyTimeout == "":
		return service, nil
	}
	if service.Patience, err = time.ParseDuration(body.ReadyTimeout); err != nil || service.Patience <= 0 {
		return service, fs.Errorf(syscall.EINVAL, "the readiness timeout is %.40q; give a time such as 90s", body.ReadyTimeout)
	}
	return service, nil
}

// maxService is small, as every commit of a sandbox holds its service.
const maxService = 8 << 10

// checkBuiltName keeps a token for named sandboxes to the built images of those
// names. Any other may hold its owner's files.
func (c *call) checkBuiltName(name string) error {
	if c.caller.Rights.Covers(sandbox.BuiltName(name)) {
		return nil
	}
	return fs.Errorf(syscall.EPERM, "this token may build and use only the images named %s", strings.Join(c.caller.Rights.Sandboxes, ", "))
}

// checkBase lets a Dockerfile name the images that its caller could make a sandbox from.
func (c *call) checkBase(name string) error {
	if built, isBuilt := c.host.FindBuilt(name); isBuilt {
		return c.checkBuilt(built)
	}
	return c.checkKeys(wire.Keys{"image": {name}}, atCreate)
}

// takeBuiltSize gives a draft the sizes of its image, if that is a built one, unless keys gave
// others, and any variables that it came with.
func (c *call) takeBuiltSize(d *draft, keys wire.Keys) error {
	built, isBuilt := c.host.FindBuilt(d.Shape.Image)
	// With its tag the name is also a registry's, which a limited token's image does not hide.
	if !isBuilt || built.Maker != "" && d.Shape.Image != built.Name {
		d.NotBuilt = true
		return nil
	}
	if len(keys["cpus"]) == 0 {
		d.Shape.CPUs = built.Shape.CPUs
	}
	if len(keys["memory"]) == 0 {
		d.Shape.Memory = built.Shape.Memory
	}
	if len(keys["disk"]) == 0 {
		d.Shape.Disk = built.Shape.Disk
	}
	inheritEnv(d, built)
	return c.checkBuilt(built)
}

// checkBuilt lets everybody use what harness has built for itself.
func (c *call) checkBuilt(built sandbox.Built) error {
	if built.BuiltIn != "" {
		return nil
	}
	return c.checkBuiltName(built.Name)
}

// provideImage builds the built-in running template, if the draft asks for that.
func (c *call) provideImage(d *draft) error {
	if d.Shape.Image != image.Interpreter {
		return nil
	}
	d.NotBuilt = false
	return c.features.Builds.Provide(c.ctx, d.Shape.Image, d.Backend, c.who(c.caller))
}

func (c *call) openContext(dir, file string) (folder buildcontext.Folder, err error) {
	if err := c.caller.checkUnlimited("a folder of the daemon's host"); err != nil {
		return folder, err
	}
	if !filepath.IsAbs(dir) {
		return folder, fs.Errorf(syscall.EINVAL, "%.200q is relative, and the daemon does not know to what; give an absolute path", dir)
	}
	if dir, err = c.features.Builds.Guard.ResolveWhole(dir); err != nil {
		return folder, err
	}
	if file != "" && !filepath.IsAbs(file) {
		file = filepath.Join(dir, file)
	}
	if c.features.Builds.Guard.InTree(file) {
		return folder, fs.Errorf(syscall.EINVAL, "%.200q is in the daemon's own tree, which it cannot read; use harness build", file)
	}
	return buildcontext.Open(dir, file)
}

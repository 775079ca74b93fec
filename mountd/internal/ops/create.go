package ops

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/wire"
)

func createRows() []Operation {
	return []Operation{
		row(Create{}, Managing),
		row(CreateLater{}, Administering),
		row(Open{}, Managing),
	}
}

// Create makes a running sandbox, or nothing at all.
type Create struct {
	Global
	wire.Create
}

func (r Create) run(c *call) (wire.Sandbox, error) {
	d, err := c.draft(cmp.Or(r.Name, generateName()), r.Create)
	if err != nil {
		return wire.Sandbox{}, err
	}
	return c.withNotes(c.describeMade(c.create(d, nil)))
}

// CreateLater is Create for mkdir, which cannot wait. It takes the defaults.
type CreateLater struct {
	Global
	Name string `json:"name"`
}

func (r CreateLater) run(c *call) (wire.Done, error) { return done(c.host.CreateLater(r.Name)) }

// Open returns the sandbox of a key, running. It makes one only if there is none.
type Open struct {
	Global
	wire.Open
}

func (r Open) run(c *call) (wire.Sandbox, error) {
	if r.Create.Name != "" {
		return wire.Sandbox{}, fs.Errorf(syscall.EINVAL, "create.name follows from the key; give prefix to choose how it begins")
	}
	d, err := c.draft(wire.KeyName(r.Key, r.Prefix), r.Create)
	if err != nil {
		return wire.Sandbox{}, err
	}
	return c.withNotes(c.describeMade(c.open(r.Key, d, nil)))
}

func generateName() string { return "box-" + strings.ToLower(rand.Text()[:8]) }

// draft reads all of a creation, and checks the caller's right to it.
func (c *call) draft(name string, body wire.Create) (*draft, error) {
	keys, fieldsErr := keysOf(body)
	if err := cmp.Or(c.caller.checkNewName(name), c.checkKeys(keys, atCreate), fieldsErr); err != nil {
		return nil, err
	}
	d := &draft{Order: sandbox.Order{Name: name, Shape: sandbox.DefaultShape()}}
	err := c.applyKeys(d, keys)
	if err == nil {
		err = c.takeBuiltSize(d, keys)
	}
	if err == nil && sandbox.IsCommit(d.Shape.Image) {
		d.Shape.Image, err = c.checkRef(d.Shape.Image)
	}
	if err != nil {
		return nil, err
	}
	return d, c.features.Agents.Plan(&d.Order, d.agent)
}

// A firstSecret is one that a new sandbox has from the start.
type firstSecret struct {
	name  string
	hosts []string
	value string
}

func (c *call) give(ctx context.Context, s *sandbox.Sandbox, secrets []firstSecret) error {
	for _, secret := range secrets {
		if err := c.features.Secrets.Of(s).Set(ctx, secret.name, secret.hosts, []byte(secret.value)); err != nil {
			return err
		}
	}
	return nil
}

func (c *call) create(d *draft, secrets []firstSecret) (*sandbox.Sandbox, error) {
	d.workspace.Secrets = describeAll(secrets, func(s firstSecret) string { return s.name })
	if err := c.features.Workspace.Plan(&d.Order, d.workspace); err != nil {
		return nil, err
	}
	if err := c.provideImage(d); err != nil {
		return nil, err
	}
	if rest := d.Provision; len(secrets) > 0 {
		// They come first, as a clone or a setup script may need them.
		d.Provision = func(ctx context.Context, s *sandbox.Sandbox) error {
			if err := c.give(ctx, s, secrets); err != nil || rest == nil {
				return err
			}
			return rest(ctx, s)
		}
	}
	s, err := c.host.Create(d.Order)
	if err != nil {
		return s, err
	}
	c.notes = slices.Clone(c.features.Workspace.LastReport(s).Notes)
	if d.Shape.User == "" && c.features.Images.UserUnknown(d.Shape.Image) {
		c.notes = append(c.notes, "its commands run as root, as the image's registry could not be asked for its USER; set user chooses another")
	}
	if d.Backend == "" && c.caller.unlimited() {
		if advice := c.host.Advice(c.ctx); advice != "" {
			c.notes = append(c.notes, advice)
		}
	}
	return s, nil
}

func (c *call) withNotes(made wire.Sandbox, err error) (wire.Sandbox, error) {
	made.Notes = c.notes
	return made, err
}

const maxOpenKey = 1024

func (c *call) open(key string, d *draft, secrets []firstSecret) (*sandbox.Sandbox, error) {
	if key == "" || len(key) > maxOpenKey {
		return nil, fs.Errorf(syscall.EINVAL, "a key has 1 to %d bytes", maxOpenKey)
	}
	d.Settings.Key = key
	found, err, _ := c.opening.Do(d.Name, func() (any, error) {
		if s, err := c.host.Get(d.Name); err == nil {
			return s, nil
		}
		if s := c.renamedFrom(d.Name, key); s != nil {
			return s, nil
		}
		return c.create(d, secrets)
	})
	if err != nil {
		return nil, err
	}
	s := found.(*sandbox.Sandbox)
	if s.Info().Settings.Key != key {
		return nil, fs.Errorf(syscall.EEXIST, "sandbox %s was not opened with this key; remove it, or give another prefix", s.Name())
	}
	return s, s.Start(c.ctx)
}

package build

import (
	"bytes"
	"context"
	"fmt"

	"harness/mountd/image"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/feature/build/interpreter"
	"harness/mountd/wire"
)

// Provide builds the image of that name, if it is the built-in running template
// and the store lacks it, has an old one, or has one that the back end cannot wake.
// The build goes on if ctx ends, as clients give up sooner than a first one is done.
func (v *Service) Provide(ctx context.Context, name, backend, by string) error {
	if name != image.Interpreter {
		return nil
	}
	done := v.providing.DoChan(backend, func() (any, error) { return nil, v.provide(context.WithoutCancel(ctx), backend, by) })
	select {
	case result := <-done:
		return result.Err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (v *Service) provide(ctx context.Context, backend, by string) error {
	files, err := interpreter.Context()
	if err != nil {
		return err
	}
	order := Order{Name: image.Interpreter, Recipe: interpreter.Recipe(), Context: bytes.NewReader(files), Service: interpreter.Service(),
		Shape: sandbox.DefaultShape(), Backend: backend, By: by, MayUse: func(string) error { return nil }}
	order.builtIn = keyOf(files, order.Recipe, order.Service)
	if old, found := v.host.FindBuilt(order.Name); found {
		suits, err := v.host.Suits(ctx, old, backend)
		// A user may have built an image of this name before it was a built-in's.
		if err != nil || old.BuiltIn == "" || old.BuiltIn == order.builtIn && suits {
			return err
		}
	}
	var tail wire.BuildTail
	order.Report = tail.Add
	v.host.Log.Info("building a running template", "image", order.Name)
	if _, err := v.Build(ctx, order); err != nil {
		return fmt.Errorf("building %s: %w", order.Name, tail.Explain(err))
	}
	return nil
}

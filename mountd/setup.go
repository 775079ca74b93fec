package mountd

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"

	"harness/mountd/image"
)

// Setup makes the kernel, images and a VMM ready. With no names, the images are
// the usual built-in ones. It is safe to repeat.
func Setup(ctx context.Context, home Home, images []string, progress io.Writer) error {
	cache, err := imageCache(progress)
	if err != nil {
		return err
	}
	if err := setUpImages(ctx, cache, images, progress); err != nil {
		return err
	}
	// The images come first, since the default one may bring a newer kernel.
	kernel, err := cache.Kernel(ctx)
	if err != nil {
		return err
	}
	fmt.Fprintf(progress, "kernel %s is ready\n", kernel.Version)
	if err := os.MkdirAll(home.Dir, 0o700); err != nil {
		return err
	}
	chooser := home.backends(cache, slog.New(slog.DiscardHandler))
	fmt.Fprintln(progress, "looking for the best back end")
	if err := chooser.Install(ctx, progress); err != nil {
		fmt.Fprintln(progress, err)
	}
	chosen, err := chooser.Backend(ctx, "")
	if err != nil {
		return err
	}
	fmt.Fprintf(progress, "sandboxes will run on %s; harness doctor says why\n", describePlatform(chosen.Platform()))
	if advice := chooser.Advice(chosen.Platform()); advice != "" {
		fmt.Fprintln(progress, advice)
	}
	return nil
}

// setUpImages does not fail for what a host that is offline can do without.
func setUpImages(ctx context.Context, cache image.Cache, asked []string, progress io.Writer) error {
	names := asked
	if len(asked) == 0 {
		names = append(image.Names(), image.Dev)
	}
	for _, name := range names {
		_, err := cache.Image(ctx, name)
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case err == nil:
			fmt.Fprintf(progress, "image %s is ready\n", name)
		case name == image.Dev && len(asked) == 0:
			fmt.Fprintf(progress, "agents will get debian until dev can be built: %v\n", err)
		default:
			return err
		}
	}
	return nil
}

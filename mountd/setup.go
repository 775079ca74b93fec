package mountd

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"

	"harness/mountd/image"
)

// Setup makes the kernel, the images and a VMM ready. It is safe to repeat.
func Setup(ctx context.Context, home Home, progress io.Writer) error {
	cache, err := imageCache(progress)
	if err != nil {
		return err
	}
	for _, name := range image.Names() {
		if _, err := cache.Image(ctx, name); err != nil {
			return err
		}
		fmt.Fprintf(progress, "image %s is ready\n", name)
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
	return nil
}

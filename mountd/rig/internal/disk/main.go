// Command disk makes an ext4 disk of a root filesystem's archive, without root.
package main

import (
	"context"
	"log"
	"os"
	"path/filepath"

	"harness/mountd/image"
)

const size = 16 << 30

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: disk /PATH/ARCHIVE DISK")
	}
	if err := write(context.Background(), os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func write(ctx context.Context, archive, disk string) error {
	dir, err := os.MkdirTemp(filepath.Dir(disk), "cache")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	cache := image.Cache{Dir: dir}
	img, err := cache.Image(ctx, archive)
	if err != nil {
		return err
	}
	return cache.WriteDisk(ctx, img, size, disk)
}

// Command prepare fills the cache with the guest kernel and the named images,
// so that tests can run with no network. It prints the cache's folder.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"harness/mountd/image"
)

func main() {
	dir, err := image.DefaultDir()
	if err != nil {
		log.Fatal(err)
	}
	cache := image.Cache{Dir: dir, Progress: os.Stderr}
	if _, err := cache.Kernel(context.Background()); err != nil {
		log.Fatal(err)
	}
	for _, name := range os.Args[1:] {
		if _, err := cache.Image(context.Background(), name); err != nil {
			log.Fatal(err)
		}
	}
	fmt.Println(dir)
}

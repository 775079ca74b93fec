// Babble runs as root in a test's guest, and writes noise on that guest's link,
// through init's own descriptor.
package main

import (
	"log"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

func main() {
	if name, _ := os.ReadFile("/proc/cmdline"); !strings.Contains(string(name), "harness.link=") {
		log.Fatal("this is no harness guest")
	}
	pid1, err := unix.PidfdOpen(1, 0)
	if err != nil {
		log.Fatal(err)
	}
	noise := make([]byte, 4096)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	paths, _ := filepath.Glob("/proc/1/fd/*")
	for _, path := range paths {
		number, _ := strconv.Atoi(filepath.Base(path))
		fd, err := unix.PidfdGetfd(pid1, number, 0)
		if err != nil {
			continue
		}
		target, _ := os.Readlink(path)
		family, _ := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_DOMAIN)
		if strings.HasPrefix(target, "/dev/vport") || family == unix.AF_VSOCK {
			_, _ = unix.Write(fd, noise) // a listener takes none
		}
	}
}

package supervisor

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

// unpackInit writes the files of a "newc" archive, less the kernel's modules:
// the very init that a VM would run, and any libraries that it needs.
func unpackInit(archive []byte, dir string) error {
	const headerSize, modeAt, sizeAt, nameSizeAt = 110, 14, 54, 94
	aligned := func(n int) int { return (n + 3) &^ 3 }
	for len(archive) >= headerSize && string(archive[:6]) == "070701" {
		field := func(at int) int {
			n, _ := strconv.ParseUint(string(archive[at:at+8]), 16, 32) // what is no number reads as 0
			return int(n)
		}
		nameEnd := headerSize + field(nameSizeAt)
		dataEnd := aligned(nameEnd) + field(sizeAt)
		if aligned(dataEnd) > len(archive) {
			break
		}
		name := strings.TrimSuffix(string(archive[headerSize:nameEnd]), "\x00")
		if name == "TRAILER!!!" {
			return nil
		}
		if field(modeAt)&syscall.S_IFMT == syscall.S_IFREG && filepath.IsLocal(name) && !strings.HasPrefix(name, "modules/") {
			path := filepath.Join(dir, name)
			err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, archive[aligned(nameEnd):dataEnd], 0o755))
			if err != nil {
				return err
			}
		}
		archive = archive[aligned(dataEnd):]
	}
	return fmt.Errorf("the initramfs is damaged; delete it from the cache: %w", syscall.EIO)
}

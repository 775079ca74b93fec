package guest_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// BenchmarkShare uses files as deep as a project's dependencies are.
func BenchmarkShare(b *testing.B) {
	const files, mebibytes, deep = 100, 16, "app/node_modules/some/lib"
	g, dir := boot(b), b.TempDir()
	check(b, os.MkdirAll(filepath.Join(dir, deep), 0o755))
	for _, name := range []string{"large", "unchanged"} {
		check(b, os.WriteFile(filepath.Join(dir, name), noise(mebibytes<<20), 0o644))
	}
	for n := range files {
		check(b, os.WriteFile(filepath.Join(dir, deep, fmt.Sprint("small", n)), noise(2000), 0o644))
	}
	time.Sleep(3 * time.Second) // the content of a newer file is never kept
	check(b, g.Mount(b.Context(), "/share", openLocal(b, dir)))
	b.Run("Job", func(b *testing.B) { median(b, func() { g.run(b, args("/bin/true")) }) })
	b.Run("Read", func(b *testing.B) {
		b.ReportMetric(mebibytes/median(b, func() {
			check(b, os.Chtimes(filepath.Join(dir, "large"), time.Now(), time.Now()))
			g.sh(b, "dd if=/share/large of=/dev/null bs=64k")
		}).Seconds(), "MiB/s")
	})
	b.Run("ReadAgain", func(b *testing.B) {
		b.ReportMetric(mebibytes/median(b, func() { g.sh(b, "dd if=/share/unchanged of=/dev/null bs=64k") }).Seconds(), "MiB/s")
	})
	for _, program := range []string{"cat", "stat"} {
		b.Run(program, func(b *testing.B) {
			b.ReportMetric(median(b, func() { g.sh(b, program+" /share/"+deep+"/small* >/dev/null") }).Seconds()*1000/files, "ms/file")
		})
	}
}

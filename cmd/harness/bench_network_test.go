package main

import (
	"crypto/rand"
	"fmt"
	"net"
	"testing"
)

// BenchmarkDownload compares a download from a server on loopback with the bare serial port.
func BenchmarkDownload(tb *testing.B) {
	const mebibytes = 32
	b := newBench(tb)
	data := make([]byte, mebibytes<<20)
	_, _ = rand.Read(data)
	server, err := net.Listen("tcp", "127.0.0.1:0")
	must(b, err)
	defer server.Close()
	go func() {
		for conn, err := server.Accept(); err == nil; conn, err = server.Accept() {
			_, _ = conn.Write(data)
			_ = conn.Close()
		}
	}()
	port := server.Addr().(*net.TCPAddr).Port
	b.write("box/ctl", fmt.Sprint("allow host.internal:", port))
	const sink = "dd of=/dev/null bs=1M iflag=fullblock 2>&1 | grep -q '^%d bytes'"
	vm := newStock(b, b.accel).start("")
	var download, link series
	for range rounds {
		download.time(func() {
			b.exec("box", fmt.Sprintf(`bash -c "exec </dev/tcp/host.internal/%d; `+sink+`"`, port, len(data)))
		})
		link.time(func() { vm.rawIn(int64(len(data))) })
	}
	share := link.median() / download.median()
	verdict("download", fmt.Sprintf("%.1f MiB/s against the raw link's %.1f MiB/s: %.2f of it", mebibytes*1000/download.median(), mebibytes*1000/link.median(), share),
		"a third", share >= 1.0/3)
}

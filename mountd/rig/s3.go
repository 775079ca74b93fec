package rig

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	_ "embed"
)

//go:embed seaweedfs.sh
var seaweedfs string

// S3 runs SeaweedFS on loopback until the test ends, with the bucket "boxes". It
// sets the AWS variables, so that a client turns there and nowhere else.
func S3(t testing.TB) {
	t.Helper()
	skipIfShort(t)
	dir := t.TempDir()
	server := exec.Command("bash", "-c", seaweedfs, "seaweedfs.sh", dir)
	server.Stderr, server.SysProcAttr = t.Output(), &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	exited := make(chan error, 1)
	go func() { exited <- server.Wait() }()
	t.Cleanup(func() {
		_ = server.Process.Kill()
		<-exited
		removeSockets(dir)
	})
	for deadline := time.Now().Add(3 * time.Minute); !takesWrites(t, dir); time.Sleep(100 * time.Millisecond) {
		if len(exited) > 0 || time.Now().After(deadline) {
			log, _ := os.ReadFile(filepath.Join(dir, "log"))
			t.Fatalf("SeaweedFS did not start:\n%s", log[max(0, len(log)-2000):])
		}
	}
}

func takesWrites(t testing.TB, dir string) bool {
	env, err := os.ReadFile(filepath.Join(dir, "env"))
	if err != nil {
		return false
	}
	for pair := range strings.FieldsSeq(string(env)) {
		key, value, _ := strings.Cut(pair, "=")
		t.Setenv(key, value)
	}
	put := func(path string) error {
		return exec.Command("curl", "-fs", "-m", "30", "--noproxy", "*", "-X", "PUT", "-d", "", "--aws-sigv4", "aws:amz:us-east-1:s3",
			"-u", os.Getenv("AWS_ACCESS_KEY_ID")+":"+os.Getenv("AWS_SECRET_ACCESS_KEY"), os.Getenv("AWS_ENDPOINT_URL")+path).Run()
	}
	_ = put("/boxes") // It may be there from the last try.
	return put("/boxes/up") == nil
}

// removeSockets takes away those that SeaweedFS cannot be told to put elsewhere.
func removeSockets(dir string) {
	ports, _ := os.ReadFile(filepath.Join(dir, "ports"))
	for port := range strings.FieldsSeq(string(ports)) {
		for _, server := range []string{"master", "volume", "filer", "s3"} {
			_ = os.Remove("/tmp/seaweedfs-" + server + "-grpc-" + port + ".sock")
		}
	}
}

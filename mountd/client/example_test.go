package client_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"harness/mountd/client"
	"harness/mountd/wire"
)

// This makes a sandbox, breaks it, and goes back. It needs a daemon, which any harness command starts.
func Example() {
	ctx := context.Background()
	daemon := client.Local(filepath.Join(os.Getenv("HOME"), ".harness"))

	box, err := daemon.Create(ctx, wire.Create{Image: "busybox", Keys: wire.Keys{"idle": {"10m"}}})
	if err != nil {
		log.Fatal(err)
	}
	if _, err := daemon.Exec(ctx, box.ID, wire.Exec{Command: wire.Command{Script: "rm /etc/passwd"}}); err != nil {
		log.Fatal(err)
	}
	if _, err := daemon.Checkout(ctx, box.ID, wire.Checkout{Target: box.Head}); err != nil {
		log.Fatal(err)
	}
	code, err := daemon.Run(ctx, box.ID, client.Command{Args: []string{"cat", "/etc/passwd"}, Stdout: os.Stdout})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("exit code", code)
	if _, err := daemon.Remove(ctx, box.ID); err != nil {
		log.Fatal(err)
	}
}

package api

import (
	"testing"

	"harness/mountd/internal/core/sandbox"
)

func TestARangeOfAJobsOutput(t *testing.T) {
	inBubble(t, sandbox.Limits{}, func(_ *testing.T, b bubble) {
		const job = "/sandboxes/a/jobs/j"
		b.env.Create("a")
		b.admin.gets(201, `POST /sandboxes/a/jobs {"name":"j","command":"echo 0123456789"}`)
		b.admin.gets(200, "POST "+job+"/start")
		b.admin.gets(200, "GET "+job+"/wait", `"stdout_bytes":11`, `"stderr_bytes":0`)
		for query, want := range map[string]string{"offset=2&end=5": "234", "offset=8": "89\n", "end=1&follow=true": "0", "offset=99": "", "offset=5&end=2": ""} {
			if got := b.admin.gets(200, "GET "+job+"/output?"+query).body; got != want {
				b.t.Errorf("%s gives %q, want %q", query, got, want)
			}
		}
		b.admin.gets(400, "GET "+job+"/output?offset=-1", "offset")
	})
}

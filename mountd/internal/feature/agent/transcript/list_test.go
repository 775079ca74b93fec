package transcript

import (
	"runtime"
	"strings"
	"testing"
)

func TestALineOfManyElementsCostsAboutItsSize(t *testing.T) {
	for _, c := range []struct{ format, start, element, end string }{
		{"claude", `{"type":"user","message":{"content":[`, `{"type":"tool_result"},`, `{}]}}`},
		{"claude", `{"type":"user","message":{"content":[`, `0,`, `0]}}`},
		{"claude", `{"type":"result","errors":[`, `"",`, `""]}`},
		{"kimi", `{"role":"assistant","tool_calls":[`, `{},`, `{}]}`},
		{"kimi", `{"role":"tool","content":[`, `0,`, `0]}`},
	} {
		line := []byte(c.start + strings.Repeat(c.element, 1<<20/len(c.element)) + c.end)
		p, err := New(c.format)
		if err != nil {
			t.Fatal(err)
		}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		events, err := p.Line(line)
		runtime.ReadMemStats(&after)
		if used := after.TotalAlloc - before.TotalAlloc; err != nil || len(events) > maxList || used > 8*uint64(len(line)) {
			t.Errorf("%s%s… gave %d events and %v, and took %d MiB", c.start, c.element, len(events), err, used>>20)
		}
	}
}

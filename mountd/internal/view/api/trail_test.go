package api

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/token"
	"harness/mountd/wire"
)

func TestATrailIsStreamedFromWhereTheClientWas(t *testing.T) {
	inBubble(t, sandbox.Limits{}, func(t *testing.T, b bubble) {
		b.env.Create("box")
		var events []wire.TrailEvent
		must(t, json.Unmarshal([]byte(b.admin.gets(200, "GET /sandboxes/box/events", `"head-moved"`).body), &events))
		last := fmt.Sprint(events[len(events)-1].ID)
		b.admin.gets(200, "GET /sandboxes/box/events?after="+last, "[]")
		b.admin.gets(400, "GET /sandboxes/box/events/stream?after=x", "Last-Event-ID")
		b.holder(t, token.Rights{ReadOnly: true}).gets(403, "POST /sandboxes/box/pause")

		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, b.url+"/sandboxes/box/events/stream", nil)
		must(t, err)
		request.Header = b.admin.header.Clone()
		request.Header.Set("Last-Event-ID", last)
		response, err := b.client.Do(request)
		must(t, err)
		defer response.Body.Close()
		stream := bufio.NewReader(response.Body)
		next := func() (event wire.TrailEvent) {
			var data string
			_, err := fmt.Fscanf(stream, "id: %d\ndata: %s\n\n", new(int64), &data)
			must(t, err)
			must(t, json.Unmarshal([]byte(data), &event))
			return event
		}
		if event := next(); event.Action != "pause" || event.Error != "EPERM" || !strings.HasPrefix(event.Who, "token:") {
			t.Errorf("the stream begins with %v", event)
		}
		b.admin.gets(200, "POST /sandboxes/box/prune")
		if event := next(); event.Action != "prune" {
			t.Errorf("the stream goes on with %v", event)
		}

		b.guest(t, "box").gets(403, "GET /sandboxes/box/events")
		b.admin.gets(200, "DELETE /sandboxes/box")
		b.admin.gets(200, "GET /sandboxes/box/events", `"remove"`, `"guest:box"`)
		b.bearer(t, "wrong").gets(401, "GET /sandboxes")
		b.admin.gets(200, "GET /events", `"stranger:`, "EACCES")
	})
}

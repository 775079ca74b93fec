//go:build desktop

package main

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"image/color"
	"image/png"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
)

// TestDesktop drives a real browser, which takes minutes under emulation.
func TestDesktop(t *testing.T) {
	t.Setenv("HARNESS_TEST_SLOW", fmt.Sprint(6*slowness()))
	s := newSite(t)
	s.start(t)
	a := s.connectAgent(t, "--net", "none")
	a.does("create", `"name": "desk", "image": "debian", "capabilities": ["computer_use"]`)
	defer s.runShell(t, "desk", `harness rm "$BOX"`)
	if s.runShell(t, "desk", `. "$E2E/lib.bash"; . "$E2E/../desktop/form.sh"`); t.Failed() {
		return
	}

	form, thanks := color.RGBA{250, 240, 200, 255}, color.RGBA{0, 160, 0, 255}
	a.awaitBackground(thanks)
	a.does("desktop_open", `"url": "http://localhost:8000/form"`)
	a.awaitBackground(form)
	a.isRefused("desktop_key", `"keys": "Tab Entr"`, `no key "Entr"`)
	a.isRefused("desktop_move", `"x": 5, "y": 800`, `y is "800"`)
	a.does("desktop_move", `"x": 500, "y": 190`)
	a.does("desktop_scroll", `"direction": "up", "notches": 1`)
	a.does("desktop_click", `"x": 500, "y": 190, "count": 2`)
	a.does("desktop_type", `"text": "Grace 'H'\tkey Enter"`)
	a.does("desktop_key", `"keys": "shift+Tab Enter"`)
	a.awaitBackground(thanks)
	a.does("run", `"command": "cat /run/sent"`, "name=Grace 'H'\nnotes=key Enter\n")

	// A boot starts the desktop again, on an empty page.
	s.runShell(t, "desk", `. "$E2E/lib.bash"; cd "$H/$BOX"
		echo stop >ctl
		not cat desktop/screen.png
		has "$(cat desktop/err)" 'is stopped'
		exits 1 grep -r 'no such text' desktop
		echo start >ctl
		eventually guest 'sleep 5; test -e /run/desktop/ready'`)
	a.awaitBackground(color.RGBA{255, 255, 255, 255})
}

// awaitBackground looks at the screen until the page has that colour.
func (a outsideAgent) awaitBackground(want color.RGBA) {
	a.t.Helper()
	for deadline := time.Now().Add(time.Minute * time.Duration(slowness())); ; time.Sleep(2 * time.Second) {
		result, err := a.call("desktop_screenshot", "")
		must(a.t, err)
		picture, ok := mcp.AsImageContent(result.Content[0])
		if !ok {
			a.t.Fatalf("a screenshot is %v", result.Content)
		}
		data, err := base64.StdEncoding.DecodeString(picture.Data)
		must(a.t, err)
		screen, err := png.Decode(bytes.NewReader(data))
		must(a.t, err)
		got := color.RGBAModel.Convert(screen.At(1150, 700))
		if got == want {
			return
		}
		if time.Now().After(deadline) {
			a.t.Fatalf("the page's colour is %v, want %v", got, want)
		}
	}
}

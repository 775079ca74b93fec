package mcp

import (
	"context"
	"fmt"
	"strings"
	"syscall"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"harness/fs"
	"harness/mountd/wire"
)

const desktopGroup = "desktop"

type (
	moveInput struct {
		target
		X int `json:"x" jsonschema:"pixels from the left"`
		Y int `json:"y" jsonschema:"pixels from the top"`
	}
	// A spot is where the pointer is, unless it says otherwise.
	spot struct {
		target
		X *int `json:"x,omitempty" jsonschema:"pixels from the left; where the pointer is if left out"`
		Y *int `json:"y,omitempty" jsonschema:"pixels from the top"`
	}
	clickInput struct {
		spot
		Button string `json:"button,omitempty" jsonschema:"left, middle or right"`
		Count  int    `json:"count,omitempty" jsonschema:"2 for a double click, 3 for a triple"`
	}
	scrollInput struct {
		spot
		Direction string `json:"direction" jsonschema:"up, down, left or right"`
		Notches   int    `json:"notches,omitempty" jsonschema:"of the wheel; 3 if left out"`
	}
	typeInput struct {
		target
		Text string `json:"text" jsonschema:"a newline in it presses Enter"`
	}
	keyInput struct {
		target
		Keys string `json:"keys" jsonschema:"apart by spaces, such as: ctrl+a Delete Tab Enter"`
	}
	openInput struct {
		target
		URL string `json:"url" jsonschema:"localhost is the sandbox itself"`
	}
)

func (s *server) desktopTools() []tool {
	return []tool{
		define(s, "desktop_screenshot", reads, "See the screen of a sandbox that has the capability computer_use. It is 1280 by 800 pixels.", s.screenshot),
		define(s, "desktop_move", changes, "Move the desktop's pointer.", func(ctx context.Context, in moveInput) ([]sdk.Content, error) {
			return s.point(ctx, "move", spot{in.target, &in.X, &in.Y}, "")
		}),
		define(s, "desktop_click", changes, "Click on the desktop.", func(ctx context.Context, in clickInput) ([]sdk.Content, error) {
			kinds := []string{"", "", "double", "triple"}
			if in.Count < 0 || in.Count >= len(kinds) {
				return nil, fs.Errorf(syscall.EINVAL, "count is %d, and must be 1, 2 or 3", in.Count)
			}
			return s.point(ctx, "click", in.spot, in.Button+" "+kinds[in.Count])
		}),
		define(s, "desktop_scroll", changes, "Turn the desktop's mouse wheel.", func(ctx context.Context, in scrollInput) ([]sdk.Content, error) {
			if in.Notches != 0 {
				in.Direction += fmt.Sprint(" ", in.Notches)
			}
			return s.point(ctx, "scroll", in.spot, in.Direction)
		}),
		define(s, "desktop_type", changes, "Type a text into what has the desktop's focus.", func(ctx context.Context, in typeInput) ([]sdk.Content, error) {
			return s.act(ctx, in.target, "type", in.Text)
		}),
		define(s, "desktop_key", changes, "Press keys on the desktop, in turn.", func(ctx context.Context, in keyInput) ([]sdk.Content, error) {
			return s.act(ctx, in.target, "key", strings.Fields(in.Keys)...)
		}),
		define(s, "desktop_open", changes, "Show a page in the desktop's browser.", func(ctx context.Context, in openInput) ([]sdk.Content, error) {
			return s.act(ctx, in.target, "open", in.URL)
		}),
	}
}

func (s *server) point(ctx context.Context, verb string, at spot, rest string) ([]sdk.Content, error) {
	switch {
	case at.X != nil && at.Y != nil:
		rest = fmt.Sprint(*at.X, *at.Y, " ", rest)
	case at.X != nil || at.Y != nil:
		return nil, fs.Errorf(syscall.EINVAL, "give both x and y, or neither")
	}
	return s.act(ctx, at.target, verb, strings.Fields(rest)...)
}

func (s *server) act(ctx context.Context, t target, action string, args ...string) ([]sdk.Content, error) {
	box, err := s.find(ctx, t)
	if err != nil {
		return nil, err
	}
	return say("Done."), s.Daemon.Desktop(ctx, box.ID, wire.DesktopAction{Action: action, Args: args})
}

func (s *server) screenshot(ctx context.Context, t target) ([]sdk.Content, error) {
	box, err := s.find(ctx, t)
	if err != nil {
		return nil, err
	}
	picture, err := s.Daemon.Screenshot(ctx, box.ID)
	return []sdk.Content{&sdk.ImageContent{MIMEType: "image/png", Data: picture}}, err
}

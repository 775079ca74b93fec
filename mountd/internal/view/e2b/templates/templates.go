// Package templates shows images as E2B's templates, and builds as its template builds.
//
// The images are all that lasts. Uploads, and the status and log of each build,
// are forgotten when the daemon ends.
package templates

import (
	"net/http"

	"harness/mountd/internal/ops"
	"harness/mountd/internal/view/e2b/call"
)

// EnvdVersion is what every template and sandbox reports. From this one on, the SDKs use all of their features.
const EnvdVersion = "0.6.4"

// Routes returns those of templates.
func Routes(config call.Config) []call.Route {
	files := newUploads(config)
	builds := &builds{uploads: files}
	return []call.Route{
		{Pattern: "POST /v3/templates", Serve: forBuilders(builds.request)},
		{Pattern: "GET /templates/{template}/files/{hash}", Serve: forBuilders(files.describe)},
		{Pattern: "PUT " + uploadPath + "{hash}", Serve: forBuilders(files.receive)},
		{Pattern: "POST /v2/templates/{template}/builds/{build}", Serve: forBuilders(builds.start)},
		{Pattern: "GET /templates/{template}/builds/{build}/status", Serve: builds.status},
		{Pattern: "GET /templates", Serve: list},
		{Pattern: "GET /v2/templates", Serve: list},
		{Pattern: "GET /v2/templates/{template}", Serve: describe},
		{Pattern: "GET /templates/{template}/{part}", Serve: describePart},
		{Pattern: "DELETE /templates/{template}", Serve: remove},
		{Pattern: "POST /templates/tags", Serve: assignTags},
		{Pattern: "DELETE /templates/tags", Serve: removeTags},
		{Pattern: "PATCH /templates/{template}", Serve: publish},
		{Pattern: "PATCH /v2/templates/{template}", Serve: publish},
	}
}

func publish(*call.Call) error { return call.Lacks("public templates") }

// forBuilders refuses a key that may not build, before anything is stored for it.
func forBuilders(serve func(*call.Call) error) func(*call.Call) error {
	return func(c *call.Call) error {
		if _, err := c.Ops.Admit(c.Caller, ops.Build{}, ops.On{}); err != nil {
			return err
		}
		return serve(c)
	}
}

// describePart serves three of E2B's routes, whose patterns overlap.
func describePart(c *call.Call) error {
	name, part := c.R.PathValue("template"), c.R.PathValue("part")
	switch {
	case name == "aliases":
		found, err := findTemplate(c, part)
		if err != nil {
			return err
		}
		return c.Send(http.StatusOK, map[string]any{"templateID": found.name, "public": false})
	case part == "tags":
		return listTags(c, name)
	case part == "builds":
		return listBuilds(c, name)
	}
	return call.Lacks("this part of a template")
}

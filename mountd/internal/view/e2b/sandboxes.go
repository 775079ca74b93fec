package e2b

import (
	"net/http"

	"harness/mountd/internal/ops"
	"harness/mountd/internal/token"
	"harness/mountd/internal/view/e2b/call"
	"harness/mountd/internal/view/e2b/templates"
	"harness/mountd/wire"
)

func (s *Server) routes() []call.Route {
	return []call.Route{
		{Pattern: "POST /sandboxes", Serve: create},
		{Pattern: "POST /v2/sandboxes", Serve: create},
		{Pattern: "POST /sandboxes/{id}/connect", Serve: connect},
		{Pattern: "POST /v2/sandboxes/{id}/connect", Serve: connect},
		{Pattern: "DELETE /sandboxes/{id}", Serve: kill},
	}
}

type network struct{ MaskRequestHost string }

func networkOf(wire.Sandbox) network { return network{} }
func isPaused(box wire.Sandbox) bool { return box.State != "running" }
func wakesOnUse(wire.Sandbox) bool   { return false }
func (s *Server) publisherOf(box wire.Sandbox) *token.Token {
	return s.Tokens.FindGrant("", publicAt(box.ID))
}

func named(c *call.Call) ops.On { return ops.On{Sandbox: c.R.PathValue("id")} }

func accessOf(c *call.Call, box wire.Sandbox) map[string]string {
	return map[string]string{"sandboxID": box.ID, "templateID": box.Image, "clientID": "harness", "envdVersion": "0.6.4", "domain": domainOf(c.R),
		"envdAccessToken": c.Key.Grant(accessTo(box.ID)), "trafficAccessToken": c.Key.Grant(trafficTo(box.ID))}
}

func create(c *call.Call) error {
	var body struct {
		TemplateID string
		EnvVars    map[string]string
		Network    map[string]any
		Internet   *bool `json:"allow_internet_access"`
	}
	if err := c.Read(&body); err != nil {
		return err
	}
	if len(body.Network) > 0 || body.Internet != nil && !*body.Internet {
		return call.Lacks("network options")
	}
	keys, err := templates.Resolve(c, body.TemplateID)
	if err != nil {
		return err
	}
	box, err := call.Ask(c, ops.Create{Create: wire.Create{Keys: keys, Env: body.EnvVars}})
	if err != nil {
		return err
	}
	return c.Send(http.StatusCreated, accessOf(c, box))
}

func connect(c *call.Call) error {
	box, err := call.Ask(c, ops.Start{On: named(c)})
	if err != nil {
		return err
	}
	return c.Send(http.StatusOK, accessOf(c, box))
}

func kill(c *call.Call) error {
	if _, err := call.Ask(c, ops.Remove{On: named(c)}); err != nil {
		return err
	}
	return c.Send(http.StatusNoContent, nil)
}

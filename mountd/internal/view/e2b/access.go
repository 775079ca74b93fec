package e2b

import (
	"cmp"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"net/http"
	"strconv"
	"strings"
	"syscall"
	"time"

	"harness/fs"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/ops"
	"harness/mountd/internal/token"
	"harness/mountd/internal/view/e2b/call"
)

const (
	accessHeader  = "X-Access-Token"
	trafficHeader = "E2b-Traffic-Access-Token"
	filesPath     = "/files"
)

// These are the subjects of a key's grants for a sandbox: all of its guest, its
// ports, and the mark that lets anybody reach those.
func accessTo(id string) string  { return "access " + id }
func trafficTo(id string) string { return "traffic " + id }
func publicAt(id string) string  { return "public " + id }

// admitToGuest goes by the request's tokens. Only the right ones learn whether a name is in use.
func (s *Server) admitToGuest(c *call.Call, to destination) error {
	id := to.sandbox
	found, err := s.Host.Find(id)
	if err == nil {
		id = found.ID()
	}
	key := s.Tokens.FindGrant(c.R.Header.Get(accessHeader), accessTo(id))
	if key == nil && to.port != envdPort {
		key = s.Tokens.FindGrant(c.R.Header.Get(trafficHeader), trafficTo(id))
	}
	switch {
	case key != nil:
		return s.admit(c, key)
	case found == nil && idPattern.MatchString(id):
		return call.ErrNotRunning(id)
	case found != nil && to.port == envdPort && c.R.URL.Path == filesPath && c.R.URL.Query().Has("signature"):
		return s.admitSigned(c, []*sandbox.Sandbox{found})
	case to.port == envdPort || to.port == interpreterPort:
		return s.turnAway(c, id, call.Unauthorized("the sandbox's access token is missing or wrong, or its API key was revoked; connect to the sandbox again"))
	}
	return s.admitPublic(c, to.sandbox)
}

// admitPublic lets anybody who knows a sandbox's ID reach its ports, if a key
// that still holds has allowed that. They count toward their own address's rate.
func (s *Server) admitPublic(c *call.Call, id string) error {
	described, err := ops.Ask(c.R.Context(), s.Ops.As(ops.Owner()), ops.Sandbox{On: ops.On{Sandbox: id}})
	var key *token.Token
	if err == nil && described.ID == id {
		key = s.publisherOf(described)
	}
	if key == nil {
		return s.turnAway(c, id, fs.Errorf(syscall.EPERM, "this sandbox's ports are not public; send its traffic access token as %s", trafficHeader))
	}
	c.Key, c.Caller = key, ops.Holder(key.ID, key.Rights).Called("stranger:"+addressOf(c.R))
	return s.count(c, "address "+addressOf(c.R))
}

// admitSigned finds the sandbox and the key whose access token has signed the address of a file.
func (s *Server) admitSigned(c *call.Call, candidates []*sandbox.Sandbox) error {
	if err := s.count(c, "address "+addressOf(c.R)); err != nil {
		return err
	}
	query := c.R.URL.Query()
	// The SDKs do not all escape the pluses of base64.
	given := []byte(strings.ReplaceAll(query.Get("signature"), " ", "+"))
	for _, key := range s.Tokens.List() {
		for _, candidate := range candidates {
			if key.Life().Err() != nil || subtle.ConstantTimeCompare(given, signatureOf(c.R, key.Grant(accessTo(candidate.ID())))) == 0 {
				continue
			}
			c.Sandbox = candidate
			return cmp.Or(checkExpiry(query.Get("signature_expiration")), s.admit(c, key))
		}
	}
	return s.turnAway(c, "", call.Unauthorized("the signature is missing or wrong, or its sandbox or API key has ended"))
}

func signatureOf(r *http.Request, accessToken string) []byte {
	query, operation := r.URL.Query(), "write"
	if r.Method == http.MethodGet || r.Method == http.MethodHead {
		operation = "read"
	}
	parts := []string{query.Get("path"), operation, query.Get("username"), accessToken}
	if until := query.Get("signature_expiration"); until != "" {
		parts = append(parts, until)
	}
	sum := sha256.Sum256([]byte(strings.Join(parts, ":")))
	return base64.RawStdEncoding.AppendEncode([]byte("v1_"), sum[:])
}

func checkExpiry(text string) error {
	if until, err := strconv.ParseInt(text, 10, 64); text != "" && (err != nil || until < time.Now().Unix()) {
		return call.Unauthorized("signature is already expired") // programs compare these words
	}
	return nil
}

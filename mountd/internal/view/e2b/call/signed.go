package call

import (
	"net/http"
	"net/url"
	"strconv"
	"time"

	"harness/mountd/internal/token"
)

func urlSubject(method, path, until string) string { return "url " + until + " " + method + " " + path }

// SignedURL returns an address of the REST API that needs no key. For that
// method alone, and for that long, it acts as the call's key.
func (c *Call) SignedURL(method, path string, life time.Duration) string {
	until := strconv.FormatInt(time.Now().Add(life).Unix(), 10)
	query := url.Values{"until": {until}, "grant": {c.Key.Grant(urlSubject(method, path, until))}}
	signed := url.URL{Scheme: "http", Host: c.R.Host, Path: path, RawQuery: query.Encode()}
	if c.R.TLS != nil || c.R.Header.Get("X-Forwarded-Proto") == "https" {
		signed.Scheme = "https"
	}
	return signed.String()
}

// Signer returns the key whose SignedURL a request is for, or nil.
func Signer(tokens *token.Store, r *http.Request) *token.Token {
	query := r.URL.Query()
	if until, err := strconv.ParseInt(query.Get("until"), 10, 64); err != nil || until < time.Now().Unix() {
		return nil
	}
	return tokens.FindGrant(query.Get("grant"), urlSubject(r.Method, r.URL.Path, query.Get("until")))
}

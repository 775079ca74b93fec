// Package s3test is an S3 server on loopback that refuses requests in the ways that
// Amazon and Cloudflare document: for their credentials, their region and their
// rate. It reads who signed a request and for where, and checks no signature.
package s3test

import (
	"bytes"
	"crypto/md5"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"
)

// Rules say what a Server refuses.
type Rules struct {
	Key    string // the one access key that it takes
	Stale  Answer // for any other
	Region string
	// Elsewhere answers a request for another region. Only that to a HEAD names
	// the right one, unless NamesRegion is set.
	Elsewhere   Answer
	NamesRegion bool
	// WriteInterval is the least time between two writes to one key.
	WriteInterval time.Duration
	// Refuse, if set, may refuse any request that has passed the rest.
	Refuse func(*http.Request) Answer
}

// An Answer is an error as S3 sends it. The zero Answer is none.
type Answer struct {
	Status     int
	Code       string
	RetryAfter string
	Page       string // is sent in place of S3's XML, as by a proxy
}

// Expired is Amazon's answer to a session token that has run out.
func Expired() Answer { return Answer{Status: http.StatusBadRequest, Code: "ExpiredToken"} }

// Throttled is R2's answer to too many requests.
func Throttled() Answer { return Answer{Status: http.StatusTooManyRequests, Code: "TooManyRequests"} }

// A Server has one bucket.
type Server struct {
	Remote string // the bucket's address, for bucket.Open
	Dir    string // holds the files credentials and config

	t       testing.TB
	mu      sync.Mutex
	rules   Rules
	files   map[string][]byte
	written map[string]time.Time
	refused int
}

// New starts one, and gives this process credentials for it in a file. It replaces
// all AWS settings, so that the library turns nowhere else, not even for a role.
func New(t testing.TB) *Server {
	s := &Server{t: t, Dir: t.TempDir(), files: map[string][]byte{}, written: map[string]time.Time{},
		rules: Rules{Key: "first", Stale: Expired(), Region: "us-east-1"}}
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	s.Remote = "s3://boxes?endpoint=" + server.URL
	for _, pair := range os.Environ() {
		if name, _, _ := strings.Cut(pair, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "")
		}
	}
	t.Setenv("AWS_ENDPOINT_URL", server.URL)
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	t.Setenv("AWS_CONFIG_FILE", filepath.Join(s.Dir, "config"))
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", filepath.Join(s.Dir, "credentials"))
	s.GiveKey("first")
	return s
}

// GiveKey replaces the file of credentials, or with "" empties it.
func (s *Server) GiveKey(key string) {
	text, path := "", filepath.Join(s.Dir, "credentials")
	if key != "" {
		text = fmt.Sprintf("[default]\naws_access_key_id=%s\naws_secret_access_key=secret\naws_session_token=token\n", key)
	}
	if os.WriteFile(path+".new", []byte(text), 0o600) != nil || os.Rename(path+".new", path) != nil {
		s.t.Error("the credentials could not be written")
	}
}

// Change edits the rules, and starts the count of refusals afresh.
func (s *Server) Change(edit func(*Rules)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	edit(&s.rules)
	s.refused = 0
}

// Refused counts the requests that broke the rules.
func (s *Server) Refused() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.refused
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	s.mu.Lock()
	defer s.mu.Unlock()
	if r.Method == http.MethodHead || s.rules.NamesRegion {
		w.Header().Set("X-Amz-Bucket-Region", s.rules.Region)
	}
	answer := s.judge(r)
	if answer.Status != 0 {
		s.refused++
	} else if answer = s.serve(w, r, body); answer.Status == 0 {
		return
	}
	if answer.RetryAfter != "" {
		w.Header().Set("Retry-After", answer.RetryAfter)
	}
	w.WriteHeader(answer.Status)
	fmt.Fprint(w, answer.Page)
	if answer.Code != "" {
		fmt.Fprintf(w, "<Error><Code>%s</Code><Message>refused</Message></Error>", answer.Code)
	}
}

func (s *Server) judge(r *http.Request) Answer {
	_, credential, _ := strings.Cut(r.Header.Get("Authorization"), "Credential=")
	scope := strings.Split(credential+"//", "/") // KEY/DATE/REGION/…
	switch {
	case scope[2] != s.rules.Region:
		return s.rules.Elsewhere
	case scope[0] != s.rules.Key:
		return s.rules.Stale
	case r.Method == http.MethodPut && time.Since(s.written[r.URL.Path]) < s.rules.WriteInterval:
		return Throttled()
	case s.rules.Refuse != nil:
		return s.rules.Refuse(r)
	}
	return Answer{}
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request, body []byte) Answer {
	key := strings.TrimPrefix(r.URL.Path, "/boxes/")
	content, exists := s.files[key]
	version, wanted := fmt.Sprintf(`"%x"`, md5.Sum(content)), r.Header.Get("If-Match")
	switch {
	case r.URL.Query().Has("list-type"):
		fmt.Fprint(w, "<ListBucketResult>")
		for key, content := range s.files {
			if strings.HasPrefix(key, r.URL.Query().Get("prefix")) {
				fmt.Fprintf(w, "<Contents><Key>%s</Key><Size>%d</Size></Contents>", key, len(content))
			}
		}
		fmt.Fprint(w, "</ListBucketResult>")
	case r.Method == http.MethodDelete:
		delete(s.files, key)
	case exists && r.Header.Get("If-None-Match") != "", wanted != "" && wanted != version:
		return Answer{Status: http.StatusPreconditionFailed, Code: "PreconditionFailed"}
	case r.Method == http.MethodPut:
		s.files[key], s.written[r.URL.Path] = body, time.Now()
	case !exists:
		return Answer{Status: http.StatusNotFound, Code: "NoSuchKey"}
	default:
		w.Header().Set("ETag", version)
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
	}
	return Answer{}
}

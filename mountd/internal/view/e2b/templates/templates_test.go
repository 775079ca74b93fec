package templates_test

import (
	"archive/tar"
	"bytes"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"harness/mountd/internal/token"
	"harness/mountd/internal/view/e2b"
	"harness/mountd/internal/view/e2b/e2btest"
	"harness/vmm/inprocess"
)

type object = map[string]any

type site struct {
	*e2btest.Site
	t *testing.T
}

const uploadLimit = 4096

func newSite(t *testing.T) site {
	return site{e2btest.New(t, func(c *e2b.Config) { c.Upload = 4 * uploadLimit }), t}
}

// withKey returns the site as another key sees it.
func (s site) withKey(rights token.Rights) site {
	other := *s.Site
	var err error
	_, other.Key, err = s.Tokens.CreateE2B("", rights)
	s.Must(err)
	return site{&other, s.t}
}

// request returns the path that starts a new build, without its /v2.
func (s site) request(name string, tags ...string) string {
	var made struct{ TemplateID, BuildID string }
	s.Expect(http.StatusAccepted, "POST", "/v3/templates", object{"name": name, "tags": tags, "memoryMB": 256}, &made)
	return "/templates/" + made.TemplateID + "/builds/" + made.BuildID
}

type status struct {
	BuildID, Status string
	Reason          struct{ Message, Step string }
}

func (s site) build(path string, definition object) status {
	s.Expect(http.StatusAccepted, "POST", "/v2"+path, definition, nil)
	return s.await(path)
}

func (s site) await(path string) (ended status) {
	for s.Expect(http.StatusOK, "GET", path+"/status", nil, &ended); ended.Status == "building"; time.Sleep(10 * time.Millisecond) {
		s.Expect(http.StatusOK, "GET", path+"/status", nil, &ended)
	}
	return ended
}

func (s site) hasImages(want ...string) {
	s.t.Helper()
	var got []string
	for _, built := range s.Host.ListBuilt() {
		got = append(got, built.Name)
	}
	if !slices.Equal(got, want) {
		s.t.Fatalf("the images are %q, want %q", got, want)
	}
}

func TestTagsAreNamesOfImages(t *testing.T) {
	s := newSite(t)
	built := s.build(s.request("App:v1", "latest"), object{"fromTemplate": "busybox"})
	if built.Status != "ready" {
		t.Fatalf("%+v", built)
	}
	s.hasImages("app:latest_", "app:v1")
	s.Expect(http.StatusNotFound, "POST", "/sandboxes", object{"templateID": "app"}, nil)
	s.Expect(http.StatusCreated, "POST", "/templates/tags", object{"target": "app:" + built.BuildID, "tags": []string{"default"}}, nil)
	s.Expect(http.StatusBadRequest, "POST", "/templates/tags", object{"target": "app", "tags": []string{"good", "app:"}}, nil)

	var builds []struct {
		BuildID  string
		MemoryMB int
		Tags     []string
	}
	s.Expect(http.StatusOK, "GET", "/templates/app/builds", nil, &builds)
	if len(builds) != 1 || builds[0].BuildID != built.BuildID || builds[0].MemoryMB != 256 || !slices.Equal(builds[0].Tags, []string{"default", "latest", "v1"}) {
		t.Errorf("the builds are %+v", builds)
	}

	stranger := s.withKey(token.Rights{Sandboxes: []string{"box"}})
	stranger.Expect(http.StatusNotFound, "GET", "/templates/aliases/app", nil, nil)
	stranger.Expect(http.StatusNotFound, "GET", "/templates/app/builds/"+built.BuildID+"/status", nil, nil)
	stranger.Expect(http.StatusForbidden, "POST", "/v2"+stranger.request("app"), object{"fromTemplate": "busybox"}, nil)
	reader := s.withKey(token.Rights{ReadOnly: true})
	reader.Expect(http.StatusOK, "GET", "/templates/aliases/app", nil, nil)
	reader.Expect(http.StatusForbidden, "DELETE", "/templates/app", nil, nil)
	reader.Expect(http.StatusForbidden, "POST", "/v3/templates", object{"name": "app"}, nil)

	s.Expect(http.StatusNoContent, "DELETE", "/templates/tags", object{"name": "app", "tags": []string{"latest"}}, nil)
	s.Expect(http.StatusNoContent, "DELETE", "/templates/app:default", nil, nil)
	s.hasImages("app:v1")
	s.Expect(http.StatusNoContent, "DELETE", "/templates/app", nil, nil)
	s.Expect(http.StatusNotFound, "DELETE", "/templates/app", nil, nil)
}

func TestWhatCannotBeBuiltIsRefusedByName(t *testing.T) {
	s, hash := newSite(t), strings.Repeat("a", 64)
	with := func(step object) object { return object{"fromTemplate": "busybox", "steps": []object{step}} }
	for _, test := range []struct {
		definition object
		status     int
		says       string
	}{
		{object{}, 400, "fromImage"},
		{object{"fromTemplate": "ubuntu:24.04"}, 404, "was not found"},
		{object{"fromImage": "a/b", "fromImageRegistry": object{"type": "aws"}}, 501, "credentials for a registry"},
		{with(object{"type": "HEALTHCHECK", "args": []string{"x"}}), 501, "HEALTHCHECK"},
		{with(object{"type": "RUN"}), 400, "step 1"},
		{with(object{"type": "ENV", "args": []string{"A"}}), 400, "pairs"},
		{with(object{"type": "COPY", "args": []string{"../a", "b"}, "filesHash": hash}), 400, "outside"},
		{with(object{"type": "COPY", "args": []string{"a", "b"}, "filesHash": hash}), 404, "not uploaded"},
	} {
		var refusal struct{ Message string }
		s.Expect(test.status, "POST", "/v2"+s.request("app"), test.definition, &refusal)
		if !strings.Contains(refusal.Message, test.says) {
			t.Errorf("%v: %q does not say %q", test.definition, refusal.Message, test.says)
		}
	}
	s.Expect(http.StatusConflict, "POST", "/v3/templates", object{"name": "base"}, nil)
	s.Expect(http.StatusBadRequest, "POST", "/v3/templates", object{"name": "two words"}, nil)
	s.Expect(http.StatusNotImplemented, "POST", "/v3/templates", object{"name": "app", "maxCpuCount": 8}, nil)
	if ended := s.build(s.request("app"), object{"fromImage": "/etc"}); ended.Status != "error" || ended.Reason.Step != "base" {
		t.Errorf("a folder of the host as the base: %+v", ended)
	}
	s.hasImages()
}

func TestANewBuildEndsOneThatHangs(t *testing.T) {
	owner := newSite(t)
	limited := owner.withKey(token.Rights{Sandboxes: []string{"app"}})
	for _, test := range []struct {
		by   site
		name string
		ends bool
	}{
		{limited, "app", false},
		{owner, "app:v1", false},
		{owner, "app", true},
	} {
		boot := owner.VMM.Hold(inprocess.Boot)
		hung, newer := owner.request("app"), test.by.request(test.name)
		owner.Expect(http.StatusAccepted, "POST", "/v2"+hung, object{"fromTemplate": "busybox", "startCmd": "true"}, nil)
		<-boot.Reached()
		test.by.Expect(http.StatusAccepted, "POST", "/v2"+newer, object{"fromTemplate": "busybox"}, nil)
		boot.Release(nil)
		if ended := owner.await(hung); strings.Contains(ended.Reason.Message, "a newer build") != test.ends {
			t.Errorf("after a build of %s: %+v", test.name, ended)
		}
		if ended := owner.await(newer); ended.Status != "ready" {
			t.Errorf("the build of %s: %+v", test.name, ended)
		}
	}
}

func TestNoKeyCrowdsOutAnothersBuildsOrUploads(t *testing.T) {
	s := newSite(t)
	waiting, hash := s.request("app"), strings.Repeat("a", 64)
	s.upload(hash, strings.NewReader("files"), http.StatusOK)
	greedy := s.withKey(token.Rights{Sandboxes: []string{"box"}})
	first := greedy.request("box")
	for range 128 {
		greedy.request("box")
	}
	for _, digit := range "12345" {
		greedy.upload(strings.Repeat(string(digit), 64), bytes.NewReader(make([]byte, uploadLimit)), http.StatusOK)
	}
	greedy.Expect(http.StatusNotFound, "GET", first+"/status", nil, nil)
	s.Expect(http.StatusOK, "GET", waiting+"/status", nil, nil)
	if !s.link(hash).Present {
		t.Error("the upload is gone")
	}
}

func (s site) link(hash string) (link struct {
	Present bool
	URL     string
}) {
	s.Expect(http.StatusCreated, "GET", "/templates/app/files/"+hash, nil, &link)
	return link
}

// upload sends no length, unless body is of a type from which net/http takes one.
func (s site) upload(hash string, body io.Reader, want int) {
	s.t.Helper()
	request, err := http.NewRequestWithContext(s.t.Context(), "PUT", s.link(hash).URL, body)
	s.Must(err)
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	s.Must(err)
	s.Must(response.Body.Close())
	if response.StatusCode != want {
		s.t.Fatalf("the upload got %d, want %d", response.StatusCode, want)
	}
}

func TestUploadsAreBoundedAndKeptForOneKey(t *testing.T) {
	s := newSite(t)
	hash := func(digit string) string { return strings.Repeat(digit, 64) }
	s.upload(hash("0"), bytes.NewReader(make([]byte, uploadLimit+1)), http.StatusRequestEntityTooLarge)
	s.upload(hash("0"), io.MultiReader(bytes.NewReader(make([]byte, uploadLimit+1))), http.StatusRequestEntityTooLarge)
	for _, digit := range "12345" {
		s.upload(hash(string(digit)), bytes.NewReader(make([]byte, uploadLimit)), http.StatusOK)
	}
	for digit, want := range map[string]bool{"0": false, "1": false, "2": true, "5": true} {
		if s.link(hash(digit)).Present != want {
			t.Errorf("upload %s is present: want %t", digit, want)
		}
	}
	if s.withKey(token.Rights{}).link(hash("5")).Present {
		t.Error("another key found an upload")
	}

	var climbing bytes.Buffer
	archive := tar.NewWriter(&climbing)
	s.Must(archive.WriteHeader(&tar.Header{Name: "../" + hash("5") + "/a"}))
	s.Must(archive.Close())
	s.upload(hash("6"), &climbing, http.StatusOK)
	ended := s.build(s.request("app"), object{"fromTemplate": "busybox", "steps": []object{{"type": "COPY", "args": []string{".", "/"}, "filesHash": hash("6")}}})
	if ended.Status != "error" || !strings.Contains(ended.Reason.Message, "outside the template's folder") {
		t.Errorf("a name that climbs: %+v", ended)
	}
}

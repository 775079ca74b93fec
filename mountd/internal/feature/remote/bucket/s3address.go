package bucket

import (
	"net/url"
	"slices"
	"strings"
	"syscall"
	"time"

	"harness/fs"
	"harness/mountd/internal/lazy"
)

type s3Bucket struct {
	name, prefix string        // the prefix is empty or ends in a slash
	pageSize     int32         // of a listing
	patience     time.Duration // with a server that asks for fewer requests
	clients      s3Clients
}

var bucketName = lazy.Regexp(`^[A-Za-z0-9][A-Za-z0-9._-]{1,254}$`)

// openS3 never quotes the address, which someone may have put a password in.
func openS3(address string) (Bucket, string, error) {
	u, err := url.Parse(address)
	if err != nil || u.User != nil || u.Fragment != "" || !bucketName().MatchString(u.Host) {
		return nil, "", fs.Errorf(syscall.EINVAL, "an S3 remote is s3://BUCKET/PREFIX, with no port or password; "+
			"a server of your own goes in ?endpoint=URL, and credentials in the usual AWS settings")
	}
	options, err := parseS3Options(u.RawQuery)
	if err != nil {
		return nil, "", err
	}
	parts := strings.FieldsFunc(u.Path, func(r rune) bool { return r == '/' })
	if slices.Contains(parts, ".") || slices.Contains(parts, "..") {
		return nil, "", fs.Errorf(syscall.EINVAL, "an S3 remote's prefix has no . or .. in it")
	}
	b := &s3Bucket{name: u.Host, pageSize: 1000, patience: requestTime, clients: s3Clients{options: options}}
	plain := url.URL{Scheme: "s3", Host: u.Host, RawQuery: strings.NewReplacer("%3A", ":", "%2F", "/").Replace(options.Encode())}
	for _, part := range parts {
		b.prefix, plain.Path = b.prefix+part+"/", plain.Path+"/"+part
	}
	return b, plain.String(), nil
}

func parseS3Options(query string) (url.Values, error) {
	options, err := url.ParseQuery(query)
	valid := err == nil
	for key, values := range options {
		valid = valid && slices.Contains([]string{"endpoint", "region", "profile"}, key) && len(values) == 1 && values[0] != ""
	}
	if !valid {
		return nil, fs.Errorf(syscall.EINVAL, "an S3 remote takes ?endpoint=URL, region=REGION and profile=PROFILE, each once, with & between them")
	}
	if options.Has("endpoint") {
		u, err := url.Parse(options.Get("endpoint"))
		if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.User != nil {
			return nil, fs.Errorf(syscall.EINVAL, "an S3 remote's endpoint is https://HOST[:PORT] or http://HOST[:PORT]")
		}
	}
	return options, nil
}

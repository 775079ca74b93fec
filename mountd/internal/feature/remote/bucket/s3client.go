package bucket

import (
	"cmp"
	"context"
	"io"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go/logging"

	"harness/fs"
)

// maxResponse bounds what the library reads on its own: listings and errors.
const maxResponse = 32 << 20

type s3Bucket struct {
	name, prefix string // the prefix is empty or ends in a slash
	options      url.Values
	pageSize     int32 // of a listing

	mu     sync.Mutex
	client *s3.Client // nil until the settings have been read
}

var bucketName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{1,254}$`)

// openS3 never quotes the address, which someone may have put a password in.
func openS3(address string) (Bucket, string, error) {
	u, err := url.Parse(address)
	if err != nil || u.User != nil || u.Fragment != "" || !bucketName.MatchString(u.Host) {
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
	b := &s3Bucket{name: u.Host, options: options, pageSize: 1000}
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

// connect reads the AWS settings again until they give credentials.
func (b *s3Bucket) connect(ctx context.Context) (*s3.Client, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.client != nil {
		return b.client, nil
	}
	transport := awshttp.NewBuildableClient().
		WithDialerOptions(func(d *net.Dialer) { d.Timeout = 10 * time.Second }).
		WithTransportOptions(func(t *http.Transport) { t.ResponseHeaderTimeout, t.MaxIdleConnsPerHost = requestTime, 32 })
	settings, err := config.LoadDefaultConfig(ctx, config.WithHTTPClient(transport), config.WithLogger(logging.Nop{}),
		config.WithRegion(b.options.Get("region")), config.WithSharedConfigProfile(b.options.Get("profile")))
	if err == nil {
		_, err = settings.Credentials.Retrieve(ctx)
	}
	if err != nil {
		return nil, fs.Errorf(syscall.EACCES, "the daemon has no AWS credentials (%.300s); put them in ~/.aws/credentials, "+
			"or start it with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY", err.Error())
	}
	b.client = s3.NewFromConfig(settings, func(o *s3.Options) {
		if b.options.Has("endpoint") {
			o.BaseEndpoint = new(b.options.Get("endpoint"))
		}
		// Other servers than Amazon's seldom have a name for each bucket, or its newer checksums.
		o.UsePathStyle = o.BaseEndpoint != nil
		o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
		o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
		o.Region, o.HTTPClient = cmp.Or(o.Region, "us-east-1"), boundedClient{o.HTTPClient}
		o.Retryer = retry.NewStandard(func(r *retry.StandardOptions) { r.MaxBackoff, r.RateLimiter = time.Second, ratelimit.None })
	})
	return b.client, nil
}

type boundedClient struct{ s3.HTTPClient }

func (c boundedClient) Do(request *http.Request) (*http.Response, error) {
	response, err := c.HTTPClient.Do(request)
	if err == nil {
		response.Body = struct {
			io.Reader
			io.Closer
		}{io.LimitReader(response.Body, maxResponse), response.Body}
	}
	return response, err
}

package bucket

import (
	"cmp"
	"context"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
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

// s3Clients keeps a client for as long as its credentials and its region serve.
// The library by itself reads the files of credentials only once.
type s3Clients struct {
	options url.Values

	mu       sync.Mutex
	current  *s3.Client // nil until the settings have been read, and once they are in doubt
	region   string     // the bucket's, once a server has named it
	requests s3.HTTPClient
}

// An s3Client is a client, with the credentials that it had when it was handed out.
type s3Client struct {
	*s3.Client
	credentials aws.Credentials
}

func (c s3Client) signsLike(other s3Client) bool {
	a, b := c.credentials, other.credentials
	return a.AccessKeyID == b.AccessKeyID && a.SecretAccessKey == b.SecretAccessKey && a.SessionToken == b.SessionToken &&
		c.Options().Region == other.Options().Region
}

// get reads the AWS settings again until they give credentials. It renews those
// itself, so that a failure of their source is never taken for the bucket's answer.
func (c *s3Clients) get(ctx context.Context) (client s3Client, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.current != nil {
		if client.credentials, err = c.current.Options().Credentials.Retrieve(ctx); err != nil {
			c.current = nil
		}
	}
	if c.current == nil {
		if c.current, client.credentials, err = c.load(ctx); err != nil {
			return client, fs.Errorf(syscall.EACCES, "the daemon has no AWS credentials (%.300s); put them in %s, "+
				"or start it with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY", err.Error(), cmp.Or(os.Getenv("AWS_SHARED_CREDENTIALS_FILE"), "~/.aws/credentials"))
		}
	}
	client.Client = c.current
	return client, nil
}

// doubt has the next get read the settings again. The region may be empty.
func (c *s3Clients) doubt(client s3Client, region string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.current == client.Client || region != "" && region != c.region {
		c.current, c.region = nil, cmp.Or(region, c.region)
	}
}

func (c *s3Clients) load(ctx context.Context) (*s3.Client, aws.Credentials, error) {
	transport := awshttp.NewBuildableClient().
		WithDialerOptions(func(d *net.Dialer) { d.Timeout = 10 * time.Second }).
		WithTransportOptions(func(t *http.Transport) { t.ResponseHeaderTimeout, t.MaxIdleConnsPerHost = requestTime, 32 })
	settings, err := config.LoadDefaultConfig(ctx, config.WithHTTPClient(transport), config.WithLogger(logging.Nop{}), config.WithDefaultRegion("us-east-1"),
		config.WithRegion(c.options.Get("region")), config.WithSharedConfigProfile(c.options.Get("profile")))
	if err != nil {
		return nil, aws.Credentials{}, err
	}
	credentials, err := settings.Credentials.Retrieve(ctx)
	if err != nil {
		return nil, credentials, err
	}
	if c.requests == nil { // its connections outlast a client
		c.requests = boundedClient{settings.HTTPClient}
	}
	return s3.NewFromConfig(settings, func(o *s3.Options) {
		if c.options.Has("endpoint") {
			o.BaseEndpoint = new(c.options.Get("endpoint"))
		}
		// Other servers than Amazon's seldom have a name for each bucket, or its newer checksums.
		o.UsePathStyle = o.BaseEndpoint != nil
		o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
		o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
		o.Region, o.HTTPClient, o.Retryer = cmp.Or(c.region, o.Region), c.requests, retry.NewStandard(quickRetries)
	}), credentials, nil
}

// quickRetries leaves a throttled request to call, which waits longer.
func quickRetries(r *retry.StandardOptions) {
	r.MaxBackoff, r.RateLimiter = time.Second, ratelimit.None
	r.Retryables = slices.Insert(slices.Clone(r.Retryables), 0, retry.IsErrorRetryable(retry.IsErrorRetryableFunc(func(err error) aws.Ternary {
		if refusalOf(err).throttled() {
			return aws.FalseTernary
		}
		return aws.UnknownTernary
	})))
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

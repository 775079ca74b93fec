package bucket

import (
	"cmp"
	"context"
	"math/rand/v2"
	"syscall"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"harness/fs"
)

const (
	// A request may take requestTime, and a second more for each slowestRate bytes.
	requestTime = 30 * time.Second
	slowestRate = 16 << 10

	// firstPause outlasts R2's limit of one write a second to a key.
	firstPause = time.Second
	// maxRenewals allows for new credentials and a new region, and one of them twice.
	maxRenewals = 3
)

// An s3Request may be run several times.
type s3Request func(context.Context, *s3.Client) error

// call makes a request, again if the server asks for a pause, and puts its failure into plain words.
func (b *s3Bucket) call(ctx context.Context, key string, size int64, request s3Request) error {
	limit := requestTime + time.Duration(size/slowestRate)*time.Second
	for pause, left := firstPause, b.patience; ; pause *= 2 {
		refused, err := b.callOnce(ctx, key, limit, request)
		if !refused.throttled() {
			return err
		}
		// Requests that were refused together must not come back together.
		wait := max(pause, refused.retryAfter()) + rand.N(pause/2)
		if left -= wait; left < 0 {
			return err
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// callOnce repeats a request only with other credentials, or in another region.
func (b *s3Bucket) callOnce(ctx context.Context, key string, limit time.Duration, request s3Request) (refusal, error) {
	bounded, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	client, err := b.clients.get(bounded)
	for renewals := 0; err == nil; renewals++ {
		failure := request(bounded, client.Client)
		switch {
		case failure == nil:
			return refusal{}, nil
		case bounded.Err() != nil:
			return refusal{}, cmp.Or(ctx.Err(), fs.Errorf(syscall.EHOSTUNREACH, "it did not answer within %s; check the network and its endpoint", limit))
		}
		refused, last := refusalOf(failure), client
		if renewals < maxRenewals && (refused.denied() || refused.misdirected()) {
			b.clients.doubt(client, b.regionAfter(bounded, client, refused))
			client, err = b.clients.get(bounded)
		}
		if err == nil && client.signsLike(last) {
			return refused, b.explain(key, failure)
		}
	}
	return refusal{}, cmp.Or(ctx.Err(), err)
}

// regionAfter returns the bucket's region if a refusal shows it, or shows that it is
// worth asking for. Amazon names it in every answer to HeadBucket, even a denial.
func (b *s3Bucket) regionAfter(ctx context.Context, client s3Client, refused refusal) string {
	if region := refused.region(); region != "" || !refused.misdirected() {
		return region
	}
	out, err := client.HeadBucket(ctx, &s3.HeadBucketInput{Bucket: &b.name})
	if err != nil {
		return refusalOf(err).region()
	}
	return regionName().FindString(aws.ToString(out.BucketRegion))
}

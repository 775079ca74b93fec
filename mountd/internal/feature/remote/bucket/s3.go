package bucket

import (
	"bytes"
	"cmp"
	"context"
	"crypto/md5"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"harness/fs"
)

// A request may take requestTime, and a second more for each slowestRate bytes.
const (
	requestTime = 30 * time.Second
	slowestRate = 16 << 10
)

// call bounds one request, and puts its failure into plain words.
func (b *s3Bucket) call(ctx context.Context, key string, size int64, request func(context.Context, *s3.Client) error) error {
	limit := requestTime + time.Duration(size/slowestRate)*time.Second
	bounded, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	client, err := b.connect(bounded)
	if err != nil {
		return cmp.Or(ctx.Err(), err)
	}
	switch err := request(bounded, client); {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case bounded.Err() != nil:
		return fs.Errorf(syscall.EHOSTUNREACH, "it did not answer within %s; check the network and its endpoint", limit)
	default:
		return b.explain(key, err)
	}
}

func (b *s3Bucket) explain(key string, err error) error {
	refusal, refused := errors.AsType[smithy.APIError](err)
	response, answered := errors.AsType[*smithyhttp.ResponseError](err)
	if !refused || !answered {
		if send, ok := errors.AsType[*smithyhttp.RequestSendError](err); ok {
			err = cmp.Or(errors.Unwrap(send.Err), send.Err)
		} else if errors.Is(err, syscall.EIO) {
			return err
		}
		return fs.Errorf(syscall.EHOSTUNREACH, "it cannot be reached (%.300s); check the network and its endpoint", err.Error())
	}
	code, status := refusal.ErrorCode(), response.HTTPStatusCode()
	said := fmt.Sprintf("%d %.60q: %.200q", status, code, refusal.ErrorMessage())
	switch {
	case code == "NoSuchBucket":
		return fs.Errorf(syscall.ENXIO, "there is no bucket %s; make it first, or check its name", b.name)
	case status == http.StatusNotFound:
		return errMissing(key)
	case status == http.StatusPreconditionFailed || code == "ConditionalRequestConflict":
		return errChanged(key)
	case status == http.StatusRequestedRangeNotSatisfiable:
		return errShort(key)
	case status == http.StatusInsufficientStorage || strings.Contains(code, "Quota") || strings.Contains(code, "StorageFull"):
		return fs.Errorf(syscall.ENOSPC, "it is full (%s); make room there, and try again", said)
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return fs.Errorf(syscall.EACCES, "it denies access to %s (%s); check the daemon's AWS credentials, and the bucket's policy and quota", key, said)
	case status == http.StatusNotImplemented:
		return fs.Errorf(syscall.ENOTSUP, "it lacks something that harness needs, such as conditional writes (%s)", said)
	case status >= http.StatusInternalServerError:
		return fs.Errorf(syscall.EHOSTUNREACH, "it failed on %s (%s); it may be full or starting, so look there and try again", key, said)
	}
	return fs.Errorf(syscall.EIO, "it refused a request for %s (%s); check its region and endpoint", key, said)
}

func (b *s3Bucket) Get(ctx context.Context, key string, limit int64) (content []byte, version string, err error) {
	err = b.call(ctx, key, limit, func(ctx context.Context, client *s3.Client) error {
		out, err := client.GetObject(ctx, &s3.GetObjectInput{Bucket: &b.name, Key: new(b.prefix + key)})
		if err != nil {
			return err
		}
		defer out.Body.Close()
		version = aws.ToString(out.ETag)
		content, err = readAll(out.Body, key, aws.ToInt64(out.ContentLength), limit)
		return err
	})
	return content, version, err
}

func (b *s3Bucket) GetRange(ctx context.Context, key string, offset, length int64) (content []byte, err error) {
	err = b.call(ctx, key, length, func(ctx context.Context, client *s3.Client) error {
		out, err := client.GetObject(ctx, &s3.GetObjectInput{Bucket: &b.name, Key: new(b.prefix + key),
			Range: new(fmt.Sprintf("bytes=%d-%d", offset, offset+length-1))})
		if err != nil {
			return err
		}
		defer out.Body.Close()
		if content, err = readAll(out.Body, key, 0, length); err == nil && int64(len(content)) < length {
			return errShort(key)
		}
		return err
	})
	return content, err
}

func (b *s3Bucket) List(ctx context.Context, folder string) (map[string]int64, error) {
	const pageBytes, maxPages = 512 << 10, maxListed / 100
	sizes, prefix := map[string]int64{}, b.prefix+folder+"/"
	var next *string
	for range maxPages {
		err := b.call(ctx, folder+"/", pageBytes, func(ctx context.Context, client *s3.Client) error {
			page, err := client.ListObjectsV2(ctx, &s3.ListObjectsV2Input{Bucket: &b.name, Prefix: &prefix, Delimiter: new("/"),
				MaxKeys: &b.pageSize, ContinuationToken: next})
			if err != nil {
				return err
			}
			for _, file := range page.Contents {
				if name, ok := strings.CutPrefix(aws.ToString(file.Key), prefix); ok && len(name) <= syscall.NAME_MAX {
					sizes[name] = aws.ToInt64(file.Size)
				}
			}
			if next = page.NextContinuationToken; !aws.ToBool(page.IsTruncated) {
				next = nil
			}
			return nil
		})
		if err != nil || next == nil {
			return sizes, err
		}
		if len(sizes) > maxListed {
			break
		}
	}
	return nil, errTooMany(folder)
}

func (b *s3Bucket) Put(ctx context.Context, key string, content []byte) error {
	return b.put(ctx, key, content, s3.PutObjectInput{})
}

func (b *s3Bucket) Swap(ctx context.Context, key string, content []byte, version string) error {
	if version == "" {
		return b.put(ctx, key, content, s3.PutObjectInput{IfNoneMatch: new("*")})
	}
	err := b.put(ctx, key, content, s3.PutObjectInput{IfMatch: &version})
	if errors.Is(err, syscall.ENOENT) {
		return errChanged(key)
	}
	return err
}

func (b *s3Bucket) put(ctx context.Context, key string, content []byte, input s3.PutObjectInput) error {
	// MD5 is the one check of an upload that every server makes.
	sum := md5.Sum(content)
	input.Bucket, input.Key, input.Body = &b.name, new(b.prefix+key), bytes.NewReader(content)
	input.ContentMD5 = new(base64.StdEncoding.EncodeToString(sum[:]))
	return b.call(ctx, key, int64(len(content)), func(ctx context.Context, client *s3.Client) error {
		_, err := client.PutObject(ctx, &input)
		return err
	})
}

func (b *s3Bucket) Delete(ctx context.Context, key string) error {
	return b.call(ctx, key, 0, func(ctx context.Context, client *s3.Client) error {
		_, err := client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: &b.name, Key: new(b.prefix + key)})
		return err
	})
}

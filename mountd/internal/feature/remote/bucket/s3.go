package bucket

import (
	"bytes"
	"context"
	"crypto/md5"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"syscall"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
)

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
	input.Bucket, input.Key = &b.name, new(b.prefix+key)
	input.ContentMD5 = new(base64.StdEncoding.EncodeToString(sum[:]))
	return b.call(ctx, key, int64(len(content)), func(ctx context.Context, client *s3.Client) error {
		input.Body = bytes.NewReader(content)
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

// Package presigned moves a file to and from a presigned URL. The URL's query is a credential, and no error holds it.
package presigned

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"regexp"
	"strings"

	"terraform-provider-talos/talos/internal/retry"
)

// URL is one that is safe to use. Printing it leaves the credentials out.
type URL struct{ full *url.URL }

// Parse takes https, and http on loopback.
func Parse(text string) (URL, error) {
	text = strings.TrimSpace(text)
	parsed, err := url.Parse(text)
	if err != nil || parsed.Hostname() == "" || strings.ContainsAny(text, " \t\r\n") {
		return URL{}, errors.New("is not a URL; give a presigned one, such as https://BUCKET.s3.example.com/etcd.snapshot?X-Amz-Signature=…")
	}

	address, _ := netip.ParseAddr(parsed.Hostname())
	if local := address.IsLoopback() || parsed.Hostname() == "localhost"; parsed.Scheme != "https" && (parsed.Scheme != "http" || !local) {
		return URL{}, errors.New("must start with https://, as a snapshot and its URL are secrets; http:// works only on loopback")
	}
	return URL{parsed}, nil
}

// String names the object.
func (u URL) String() string {
	if u.full == nil {
		return ""
	}
	return (&url.URL{Scheme: u.full.Scheme, Host: u.full.Host, Path: u.full.Path}).String()
}

// Put sends the whole file in one request. It retries until ctx ends.
func (u URL) Put(ctx context.Context, file *os.File) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}

	return u.persist(ctx, "upload to", func(ctx context.Context) error {
		return u.send(ctx, http.MethodPut, io.NewSectionReader(file, 0, info.Size()), func(io.Reader) error { return nil })
	})
}

// Get writes the object over the file. It retries until ctx ends.
func (u URL) Get(ctx context.Context, file *os.File) error {
	return u.persist(ctx, "download from", func(ctx context.Context) error {
		return u.send(ctx, http.MethodGet, nil, func(body io.Reader) error {
			written, err := io.Copy(io.NewOffsetWriter(file, 0), body)
			return errors.Join(err, file.Truncate(written))
		})
	})
}

// refusal is an answer that another attempt would not change.
type refusal struct{ error }

func (u URL) persist(ctx context.Context, verb string, attempt func(context.Context) error) error {
	retryable := func(err error) bool {
		return !errors.As(err, new(refusal)) && !errors.As(err, new(*tls.CertificateVerificationError)) && !errors.As(err, new(*os.PathError))
	}

	gaveUp := func(last, cause error) error { return fmt.Errorf("%w: %w", last, cause) }
	if err := retry.Do(ctx, retryable, gaveUp, attempt); err != nil {
		return fmt.Errorf("cannot %s %s: %w", verb, u, err)
	}
	return nil
}

// client follows no redirect, which would hand the URL to another host as the referrer.
var client = &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}

// errorCode is all that is taken from an answer, the rest of which may quote the signature.
var errorCode = regexp.MustCompile(`<Code>([A-Za-z]{3,40})</Code>`)

func (u URL) send(ctx context.Context, method string, content *io.SectionReader, receive func(io.Reader) error) error {
	request := (&http.Request{Method: method, URL: u.full, Header: http.Header{"Accept-Encoding": {"identity"}}}).WithContext(ctx)
	if content != nil {
		request.Body, request.ContentLength = io.NopCloser(content), content.Size()
		request.Header.Set("X-Ms-Blob-Type", "BlockBlob") // Azure needs it, and the others ignore it.
	}

	response, err := client.Do(request)
	if err != nil {
		return withoutText(err)
	}
	defer response.Body.Close()

	code := response.StatusCode
	if code/100 == 2 {
		return receive(response.Body)
	}

	const longestAnswer = 4096
	answer, _ := io.ReadAll(io.LimitReader(response.Body, longestAnswer)) // The status says enough.
	message := fmt.Sprintf("the server answered %d %s", code, http.StatusText(code))
	if found := errorCode.FindSubmatch(answer); found != nil {
		message += fmt.Sprintf(" (%s)", found[1])
	}

	switch {
	case code >= 500 && code != http.StatusNotImplemented, code == http.StatusRequestTimeout, code == http.StatusTooManyRequests,
		strings.HasSuffix(message, "(RequestTimeout)"):
		return errors.New(message)
	default:
		return refusal{fmt.Errorf("%s; check that the URL is signed for a %s of that object in its region, and has not expired", message, method)}
	}
}

var quoted = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)

// withoutText drops the URL, and whatever the library quotes of a malformed answer.
func withoutText(err error) error {
	cause := errors.Unwrap(err)
	if text := cause.Error(); quoted.MatchString(text) && !errors.As(cause, new(*tls.CertificateVerificationError)) {
		return errors.New(quoted.ReplaceAllString(text, "…"))
	}
	return cause
}

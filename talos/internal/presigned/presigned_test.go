package presigned_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/presigned"
)

const query = "?X-Amz-Signature=hunter2%2F&b=1"

func TestParse(t *testing.T) {
	t.Parallel()

	for text, refusal := range map[string]string{
		"https://example.com/a" + query:          "",
		" https://example.com/a" + query + "\n":  "",
		"https://u:hunter2@example.com/a":        "",
		"http://127.0.0.2:9000/a" + query:        "",
		"http://[::1]/a" + query:                 "",
		"http://localhost/a" + query:             "",
		"http://example.com/a" + query:           "must start with https://",
		"http://127.0.0.1.example.com/a" + query: "must start with https://",
		"s3://bucket/a" + query:                  "must start with https://",
		`"https://example.com/a` + query + `"`:   "is not a URL",
		"https://example.com/a?hunter2\nb":       "is not a URL",
	} {
		url, err := presigned.Parse(text)
		if refusal == "" {
			require.NoError(t, err)
			assert.True(t, strings.HasSuffix(url.String(), "/a"), url)
		} else {
			require.ErrorContains(t, err, refusal)
		}
		assert.NotContains(t, fmt.Sprint(url, err), "hunter2")
	}
}

func TestOnlyA2xxIsSuccessAndWhatPassesIsRetried(t *testing.T) {
	t.Parallel()

	status := func(code int, name string) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Location", "/elsewhere")
			w.WriteHeader(code)
			fmt.Fprintf(w, "<Error><Code>%s</Code><Request>%s</Request></Error>", name, r.URL)
		}
	}
	raw := func(text string) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			connection, _, _ := http.NewResponseController(w).Hijack()
			fmt.Fprint(connection, strings.ReplaceAll(text, "URL", r.URL.String()))
			_ = connection.Close()
		}
	}

	for name, test := range map[string]struct {
		first   http.HandlerFunc
		refusal string
	}{
		"busy":       {first: status(http.StatusServiceUnavailable, "SlowDown")},
		"throttled":  {first: status(http.StatusTooManyRequests, "")},
		"idle":       {first: status(http.StatusBadRequest, "RequestTimeout")},
		"hung up":    {first: raw("")},
		"garbled":    {first: raw("URL\r\n\r\n")},
		"cut short":  {first: raw("HTTP/1.1 500 a\r\nContent-Length: 99\r\n\r\nmore than the snapshot")},
		"expired":    {status(http.StatusForbidden, "AccessDenied"), "403 Forbidden (AccessDenied); check that the URL is signed"},
		"redirected": {status(http.StatusTemporaryRedirect, "TemporaryRedirect"), "307 Temporary Redirect"},
	} {
		for _, method := range []string{http.MethodPut, http.MethodGet} {
			var requests atomic.Int32

			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				body, _ := io.ReadAll(r.Body)
				assert.Equal(t, method+" /a"+query, r.Method+" "+r.RequestURI)
				if method == http.MethodPut {
					assert.Equal(t, "a whole snapshot 16", fmt.Sprint(string(body), " ", r.ContentLength))
				}
				if requests.Add(1) == 1 {
					test.first(w, r)
				} else {
					fmt.Fprint(w, "stored")
				}
			}))
			file, url := fileWith(t, "a whole snapshot"), mustParse(t, server.URL+"/a"+query)

			err := map[string]func(context.Context, *os.File) error{http.MethodPut: url.Put, http.MethodGet: url.Get}[method](t.Context(), file)
			server.Close()

			if test.refusal != "" {
				require.ErrorContains(t, err, test.refusal, name)
				assert.NotContains(t, err.Error(), "hunter2")
				assert.EqualValues(t, 1, requests.Load(), name)
				continue
			}
			require.NoError(t, err, name)
			if content, _ := os.ReadFile(file.Name()); method == http.MethodGet {
				assert.Equal(t, "stored", string(content))
			}
		}
	}
}

func TestAnErrorOfTheConnectionHoldsNoQuery(t *testing.T) {
	t.Parallel()

	untrusted, gone := httptest.NewTLSServer(http.NotFoundHandler()), httptest.NewServer(http.NotFoundHandler())
	defer untrusted.Close()
	gone.Close()

	for base, want := range map[string]string{untrusted.URL: "certificate", gone.URL: "refused"} {
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
		err := mustParse(t, base+"/a"+query).Put(ctx, fileWith(t, "a"))
		cancel()

		require.ErrorContains(t, err, "cannot upload to "+base+"/a: ")
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func mustParse(t *testing.T, text string) presigned.URL {
	url, err := presigned.Parse(text)
	require.NoError(t, err)
	return url
}

func fileWith(t *testing.T, content string) *os.File {
	file, err := os.Create(filepath.Join(t.TempDir(), "snapshot"))
	require.NoError(t, err)
	t.Cleanup(func() { _ = file.Close() })

	_, err = file.WriteString(content)
	require.NoError(t, err)
	return file
}

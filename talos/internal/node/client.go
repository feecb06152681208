// Package node speaks to the Talos API of one node. Its errors say what kind of trouble the node is in,
// and never hold a config value.
package node

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/client"
	"google.golang.org/grpc"

	"terraform-provider-talos/talos/internal/progress"
)

// callTimeout bounds one ordinary call, so that a connection that went dead is given up and made again.
const callTimeout = 10 * time.Second

// gRPC keeps only the text of a handshake's error, and an endpoint relays its own handshakes' errors in the same form.
// These texts mark the handshakes that failed on this side.
var (
	errStranger    = errors.New("server certificate is not of the machine CA")
	errWrongName   = errors.New("server certificate lacks the dialled name")
	errClock       = errors.New("server certificate is not valid at this time")
	errFingerprint = errors.New("server certificate has another fingerprint")
)

// Client is a connection to one node, made on first use and made again after it drops.
type Client struct {
	target      Target
	credentials Credentials // zero over unverified TLS
	tls         *tls.Config
	onReply     func() // if set, is called for each call that the node answers

	mu    sync.Mutex
	talos *client.Client
}

// Dial prepares a mutually authenticated connection.
func Dial(target Target, credentials Credentials) (*Client, error) {
	if credentials.pair == nil {
		return nil, Errorf(target, "no credentials were given").WithHint("set talos_config")
	}

	// An empty host would be this machine.
	if target.Endpoint.Host == "" {
		return nil, Errorf(target, "its address is not known")
	}

	return newClient(target, credentials, &tls.Config{
		InsecureSkipVerify: true, //nolint:gosec // VerifyConnection verifies, and tells the failures apart.
		VerifyConnection: func(state tls.ConnectionState) error {
			return credentials.verifyServer(state.PeerCertificates[0], target.Endpoint.Host)
		},
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return credentials.pair, nil },
	})
}

// DialInsecure prepares a connection to an endpoint in maintenance mode, which answers for itself whatever the
// target's node is: see Locate. With fingerprints, its certificate must have one of them.
func DialInsecure(target Target, fingerprints []string) (*Client, error) {
	pins, err := canonicalFingerprints(fingerprints)
	if err != nil {
		return nil, err
	}

	return newClient(target, Credentials{}, &tls.Config{
		InsecureSkipVerify: true, //nolint:gosec // A node in maintenance mode has no CA yet.
		VerifyConnection: func(state tls.ConnectionState) error {
			if len(pins) > 0 && !slices.Contains(pins, fingerprintOf(state.PeerCertificates[0])) {
				return errFingerprint
			}

			return nil
		},
	})
}

func canonicalFingerprints(fingerprints []string) ([]string, error) {
	pins := make([]string, len(fingerprints))

	for i, text := range fingerprints {
		var err error

		pins[i], err = canonicalFingerprint(text)
		if err != nil {
			return nil, fmt.Errorf("cert_fingerprint: %w", err)
		}
	}

	return pins, nil
}

func newClient(target Target, credentials Credentials, config *tls.Config) (*Client, error) {
	c := &Client{target: target, credentials: credentials, tls: config}

	var err error

	c.talos, err = c.connect()
	if err != nil {
		return nil, Errorf(target, "cannot dial %s: %v", target.Endpoint, err)
	}

	return c, nil
}

func (c *Client) connect() (*client.Client, error) {
	// The endpoint becomes part of a URL, where the sign before an IPv6 zone must be escaped.
	endpoint := strings.ReplaceAll(c.target.Endpoint.hostPort(), "%", "%25")

	return client.New(context.Background(),
		client.WithTLSConfig(c.tls),
		client.WithEndpoints(endpoint),
		client.WithGRPCDialOptions(grpc.WithDisableServiceConfig()),
	)
}

func (c Credentials) verifyServer(leaf *x509.Certificate, host string) error {
	roots := x509.NewCertPool()
	for _, authority := range c.authorities {
		roots.AddCert(authority)
	}

	if _, err := leaf.Verify(x509.VerifyOptions{Roots: roots}); err != nil {
		if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.Expired && c.issuerOf(leaf) != nil {
			return errClock
		}

		return errStranger
	}

	host, _, _ = strings.Cut(host, "%")
	if leaf.VerifyHostname(host) != nil {
		return errWrongName
	}

	return nil
}

// Target is the node that the client speaks to.
func (c *Client) Target() Target { return c.target }

// Close ends the connection.
func (c *Client) Close() {
	_ = c.Talos().Close() // It fails only when it is closed already.
}

// Talos gives machinery's client. Do not keep it across calls: it is replaced when the connection drops.
func (c *Client) Talos() *client.Client {
	c.mu.Lock()
	defer c.mu.Unlock()

	return c.talos
}

// WithNode gives the context that routes a call from the endpoint to the node.
func (c *Client) WithNode(ctx context.Context) context.Context {
	if !c.target.Routed() {
		return ctx
	}

	return client.WithNode(ctx, c.target.Node.Host)
}

// Reconnect makes the next call use a new connection, which also skips gRPC's backoff and its cached error.
func (c *Client) Reconnect() {
	fresh, err := c.connect()
	if err != nil {
		return // The same options were accepted by Dial.
	}

	c.mu.Lock()
	defer c.mu.Unlock()

	_ = c.talos.Close()
	c.talos = fresh
}

// Call makes one attempt at fn with a routed context, within timeout unless that is zero.
// A gRPC error comes back as an *Error, and any other error as it is.
func (c *Client) Call(ctx context.Context, timeout time.Duration, fn func(context.Context, *client.Client) error) error {
	if c.credentials.Expired() {
		return c.fail(Expired, "the client certificate expired on "+c.credentials.pair.Leaf.NotAfter.UTC().Format(time.RFC3339), hintCredentials)
	}

	// Cancelling also ends any stream that fn leaves open.
	callCtx, cancel := context.WithCancel(c.WithNode(ctx))
	defer cancel()

	if timeout > 0 {
		callCtx, cancel = context.WithTimeout(callCtx, timeout)
		defer cancel()
	}

	err := fn(callCtx, c.Talos())
	if err != nil && lostConnection(err) {
		c.Reconnect()
	}

	if err != nil {
		err = c.explain(ctx, err)
	}

	if c.onReply != nil && !Is(err, Unreachable) {
		c.onReply()
	}

	return err
}

// announce logs a long step, and repeats it until stop is called.
func (c *Client) announce(ctx context.Context, step string) (stop func()) {
	message := fmt.Sprintf("node %s: %s", c.target, step)
	progress.Logf(ctx, "%s", message)

	return progress.Waiting(ctx, func() string { return message })
}

// ask is Call for one that returns a value.
func ask[T any](ctx context.Context, c *Client, timeout time.Duration, fn func(context.Context, *client.Client) (T, error)) (T, error) {
	var value T

	err := c.Call(ctx, timeout, func(ctx context.Context, talos *client.Client) (err error) {
		value, err = fn(ctx, talos)

		return err
	})

	return value, err
}

// only gives the one message of a reply from one node. Getters are safe on the nil that an empty reply gives.
func only[T any](messages []*T) *T {
	if len(messages) == 0 {
		return nil
	}

	return messages[0]
}

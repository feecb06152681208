package node

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/client"
)

// sideTimeout bounds a look at a node's own address when it has an endpoint: often there is no route to it.
const sideTimeout = 2 * time.Second

// sighting is what an unverified handshake shows of an endpoint.
type sighting struct {
	certificate *x509.Certificate
	configured  bool // Only a configured node asks for a client certificate.
}

// glance shakes hands with the target's endpoint and tells it nothing.
func glance(ctx context.Context, target Target) (sighting, error) {
	var (
		certificate atomic.Pointer[x509.Certificate]
		asked       atomic.Bool
	)

	c, err := newClient(target, Credentials{}, &tls.Config{
		InsecureSkipVerify: true, //nolint:gosec // Nothing is sent but a request for the version.
		VerifyConnection: func(state tls.ConnectionState) error {
			certificate.Store(state.PeerCertificates[0])

			return nil
		},
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			asked.Store(true)

			return nil, errors.New("no client certificate")
		},
	})
	if err != nil {
		return sighting{}, err
	}

	defer c.Close()

	err = c.Call(ctx, callTimeout, func(ctx context.Context, talos *client.Client) error {
		// Any answer will do: through Talos 1.12 it is Unimplemented.
		if _, err := talos.Version(ctx); err != nil && lostConnection(err) {
			return err
		}

		return nil
	})
	if err != nil && !asked.Load() {
		return sighting{}, err
	}

	return sighting{certificate: certificate.Load(), configured: asked.Load()}, nil
}

// isNode reports whether the endpoint, which is in maintenance mode, has the address or name of the target's node.
func (s sighting) isNode(ctx context.Context, target Target) bool {
	c, err := DialInsecure(Direct(target.Endpoint), []string{fingerprintOf(s.certificate)})
	if err != nil {
		return false
	}

	defer c.Close()

	has, err := c.HasAddress(ctx, target.Node.Host)

	return err == nil && has
}

// HasAddress reports whether host is one of the node's addresses, its hostname, or a name for one of its addresses.
func (c *Client) HasAddress(ctx context.Context, host string) (bool, error) {
	addresses, err := c.Addresses(ctx)
	if err != nil || slices.Contains(addresses, host) {
		return err == nil, err
	}

	if isIP(host) {
		return false, nil
	}

	if hostname, err := c.Hostname(ctx); err == nil && hostname == host {
		return true, nil
	}

	return slices.ContainsFunc(resolve(ctx, host), func(ip string) bool { return slices.Contains(addresses, ip) }), nil
}

// IPs gives the address itself, or what its name resolves to.
func (a Address) IPs(ctx context.Context) []string {
	if isIP(a.Host) {
		return []string{a.Host}
	}

	return resolve(ctx, a.Host)
}

// resolve gives a name's addresses, or none.
func resolve(ctx context.Context, name string) []string {
	ctx, cancel := context.WithTimeout(ctx, sideTimeout)
	defer cancel()

	addresses, _ := net.DefaultResolver.LookupHost(ctx, name)

	return addresses
}

// Unconfigured is a node that was found in maintenance mode.
type Unconfigured struct {
	// Target dials that very machine.
	Target Target
	// Fingerprint is that of the certificate it showed.
	Fingerprint string
}

// Locate finds out whether the node is in maintenance mode, trying mutual TLS first. It gives nil for a configured
// node that accepts the client.
//
// A machine in maintenance mode answers for itself whichever node is asked for, and no endpoint passes calls to it.
// So the endpoint counts as the node only if it has the node's address or one of the fingerprints. Otherwise the
// node's own address is tried.
func (c *Client) Locate(ctx context.Context, fingerprints []string) (*Unconfigured, error) {
	err := c.Call(ctx, callTimeout, func(ctx context.Context, talos *client.Client) error {
		_, err := talos.Version(ctx)

		return err
	})
	if err == nil {
		return nil, nil //nolint:nilnil // Configured.
	}

	return c.FindUnconfigured(ctx, err, fingerprints)
}

// FindUnconfigured is Locate after a call has failed with err, which it gives back if the node is not found.
func (c *Client) FindUnconfigured(ctx context.Context, err error, fingerprints []string) (*Unconfigured, error) {
	if Is(err, Maintenance, EndpointMaintenance) {
		pins, pinErr := canonicalFingerprints(fingerprints)
		if pinErr != nil {
			return nil, pinErr
		}

		seen, seenErr := glance(ctx, c.target)

		switch {
		case seenErr != nil:
			return nil, seenErr
		case seen.configured:
			return nil, c.fail(Busy, "leaving maintenance mode", "")
		case !c.target.Routed() || slices.Contains(pins, fingerprintOf(seen.certificate)) || seen.isNode(ctx, c.target):
			return &Unconfigured{Target: c.target, Fingerprint: fingerprintOf(seen.certificate)}, nil
		}
	}

	if !c.target.Routed() || !Is(err, Maintenance, EndpointMaintenance, Untrusted, Unreachable) {
		return nil, err
	}

	ctx, cancel := context.WithTimeout(ctx, sideTimeout)
	defer cancel()

	direct := Direct(c.target.Node)

	seen, seenErr := glance(ctx, direct)

	switch {
	case seenErr != nil:
		return nil, err
	case !seen.configured:
		return &Unconfigured{Target: direct, Fingerprint: fingerprintOf(seen.certificate)}, nil
	case Is(err, Untrusted) && c.credentials.issuerOf(seen.certificate) == nil:
		return nil, c.fail(ForeignCA, "its certificate is signed by a foreign CA (an unknown authority): it belongs to another cluster", hintCluster)
	case Is(err, Untrusted):
		// The endpoint repeats its last error until it dials again.
		return nil, c.fail(Busy, "leaving maintenance mode", "")
	default:
		return nil, err
	}
}

// FindAt looks for a machine in maintenance mode at an address, with no credentials.
func FindAt(ctx context.Context, address Address) (*Unconfigured, error) {
	target := Direct(address)

	seen, err := glance(ctx, target)

	switch {
	case err != nil:
		return nil, err
	case seen.configured:
		return nil, Pending(target, "not in maintenance mode")
	default:
		return &Unconfigured{Target: target, Fingerprint: fingerprintOf(seen.certificate)}, nil
	}
}

// IsConfigured reports whether a machine that has a config answers for the target. It needs no credentials.
func IsConfigured(ctx context.Context, target Target) bool {
	seen, err := glance(ctx, target)

	return err == nil && seen.configured
}

// AnswersWith reports whether the node, or its endpoint, shows a certificate that the CA signed. It needs no credentials.
func AnswersWith(ctx context.Context, target Target, caPEM string) bool {
	authorities, _ := parseCertificates("ca", caPEM) // What is no CA has signed nothing.

	// A plan may know the node before its endpoint.
	seen, err := glance(ctx, Direct(cmp.Or(target.Endpoint, target.Node)))

	return err == nil && seen.configured && Credentials{authorities: authorities}.issuerOf(seen.certificate) != nil
}

// Dial connects to the very machine that was found. With fingerprints, it must have shown one of them.
func (u *Unconfigured) Dial(fingerprints []string) (*Client, error) {
	pins, err := canonicalFingerprints(fingerprints)
	if err != nil {
		return nil, err
	}

	if len(pins) > 0 && !slices.Contains(pins, u.Fingerprint) {
		return nil, wrongFingerprint(u.Target)
	}

	return DialInsecure(u.Target, []string{u.Fingerprint})
}

// Err says that the node is in maintenance mode, for callers that need it configured.
func (u *Unconfigured) Err() *Error {
	return &Error{Target: u.Target, Kind: Maintenance, Problem: "in maintenance mode", Hint: hintMaintenance}
}

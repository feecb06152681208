package provider

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/retry"
	"terraform-provider-talos/talos/internal/sdkserver"
)

// A resource that has left the HCL keeps the certificate of its last apply, and nothing renews that one.

// renewedCertificate takes a current one from the plan to the apply, which hears nothing of its source.
var renewedCertificate = sdkserver.Note[machineconfig.ClientCertificate]{Name: "certificate", Transient: true}

// offerTime is for the source of a certificate to be read. Terraform does not order it before a block that is gone.
const offerTime = 3 * time.Second

// offers are the certificates that this run has seen. They are all in its state, so a note of one exposes nothing.
type offers struct {
	mu           sync.Mutex
	certificates []machineconfig.ClientCertificate
}

func (o *offers) add(certificate machineconfig.ClientCertificate) {
	o.mu.Lock()
	defer o.mu.Unlock()

	if !slices.ContainsFunc(o.certificates, func(known machineconfig.ClientCertificate) bool { return known.Crt == certificate.Crt }) {
		o.certificates = append(o.certificates, certificate)
	}
}

func (o *offers) all() []machineconfig.ClientCertificate {
	o.mu.Lock()
	defer o.mu.Unlock()

	return slices.Clone(o.certificates)
}

// offer takes the credentials that a resource is about to store.
func (s *session) offer(next ownCredentials) {
	if next.given() && next.known() && !next.TalosConfigWO.IsSet() {
		certificate, _, _ := s.certificate(next) // A bad one is of no cluster.
		s.offers.add(certificate)
	}
}

// storedCredentials are those in state or, once they have expired, the run's current ones for the same cluster.
func (s *session) storedCredentials(c *applyConfigCall) (node.Credentials, error) {
	stored, err := s.credentials(c.Prior.ownCredentials)
	if !stored.Expired() {
		return stored, err
	}

	renews := func(current node.Credentials) bool {
		return !current.Expired() && slices.Contains(current.CAs(), stored.Cluster())
	}

	for _, certificate := range append(s.offers.all(), renewedCertificate.Get(c.Operation)) {
		if current, _ := node.NewCredentials(certificate.CA, certificate.Crt, certificate.Key); renews(current) {
			renewedCertificate.Set(c.Operation, certificate)

			return current, nil
		}
	}

	if current, _ := s.credentials(ownCredentials{}); renews(current) {
		return current, nil
	}

	return stored, nil
}

// awaitCredentials fails the plan of a reset that would fail for its certificate.
func (s *session) awaitCredentials(ctx context.Context, c *applyConfigCall) error {
	ctx, cancel := context.WithTimeout(ctx, offerTime)
	defer cancel()

	for backoff := new(retry.Backoff); ; {
		if credentials, _ := s.storedCredentials(c); !credentials.Expired() {
			return nil
		}

		if !backoff.Pause(ctx) {
			return errors.New("node " + c.Prior.spelled() + ": cannot be reset, because the client certificate in its state has expired\n" +
				"Give the provider a current talosconfig, as talos_config_path or TALOSCONFIG, or put the resource back and apply once.")
		}
	}
}

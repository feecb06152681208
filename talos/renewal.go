package talos

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"time"
)

const (
	defaultCrtTTL      = 365 * 24 * time.Hour
	defaultRenewBefore = 30 * 24 * time.Hour
)

func renewalAttributes() attributes {
	return attributes{
		"crt_ttl": optionalString("Lifetime of the client certificate. Defaults to `8760h`. Changing it issues a new one from the same CA."),
		"renew_before": optionalString("A refresh renews the certificate when less than this is left, or it has expired. " +
			"Defaults to `720h`, or a third of a shorter lifetime."),
	}
}

func checkRenewal(o object) error {
	ttl, ttlErr := o.duration("crt_ttl", defaultCrtTTL)
	window, windowErr := o.duration("renew_before", 0)

	if err := errors.Join(ttlErr, windowErr); err != nil {
		return err
	}

	if o.known("crt_ttl") && window >= ttl {
		return problemf("renew_before", "must be shorter than crt_ttl (%s), or every plan would renew", ttl)
	}

	return nil
}

// renewalDue reports whether a certificate is inside the object's renew_before. A window as long as
// the certificate's life would renew at every plan, so the default takes its place.
func renewalDue(o object, crtPEM string, now time.Time) bool {
	certificate := parseCertificate(crtPEM)
	if certificate == nil {
		return false
	}

	lifetime := certificate.NotAfter.Sub(certificate.NotBefore)

	window, err := o.duration("renew_before", 0)
	if err != nil || window == 0 || window >= lifetime {
		window = min(defaultRenewBefore, lifetime/3)
	}

	return !now.Before(certificate.NotAfter.Add(-window))
}

// parseCertificate gives nil for what is no certificate.
func parseCertificate(crtPEM string) *x509.Certificate {
	block, _ := pem.Decode([]byte(crtPEM))
	if block == nil {
		return nil
	}

	certificate, _ := x509.ParseCertificate(block.Bytes)

	return certificate
}

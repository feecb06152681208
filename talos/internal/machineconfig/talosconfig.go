package machineconfig

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	clientconfig "github.com/siderolabs/talos/pkg/machinery/client/config"
	"github.com/siderolabs/talos/pkg/machinery/config/generate/secrets"
	"github.com/siderolabs/talos/pkg/machinery/role"

	"terraform-provider-talos/talos/internal/machineconfig/yamltree"
)

// ClientCertificate is what a client of the Talos API needs, as PEM.
type ClientCertificate struct {
	CA, Crt, Key string
	// Endpoints are those of the talosconfig that it was read from.
	Endpoints []string
}

// CheckRoles refuses an empty list of Talos API roles, or one that Talos does not know.
func CheckRoles(roles []string) error {
	known := role.All.Strings()
	if len(roles) == 0 {
		return Problem{Argument: "roles", Message: "is empty; give one or more of " + strings.Join(known, ", ")}
	}
	for i, name := range roles {
		if !slices.Contains(known, name) {
			return Problem{Argument: fmt.Sprintf("roles[%d]", i), Message: "is an unknown role; use one of " + strings.Join(known, ", ")}
		}
	}
	return nil
}

// IssueClient makes a new key, and a certificate for it that is valid from now for ttl.
func (s *Secrets) IssueClient(roles []string, now time.Time, ttl time.Duration) (ClientCertificate, error) {
	if err := CheckRoles(roles); err != nil {
		return ClientCertificate{}, err
	}
	if ttl <= 0 {
		return ClientCertificate{}, Problem{Argument: "crt_ttl", Message: "must be longer than zero"}
	}
	set, _ := role.Parse(roles)
	issued, err := secrets.NewAdminCertificateAndKey(now, s.bundle.Certs.OS, set, ttl)
	if err != nil {
		return ClientCertificate{}, fmt.Errorf("issuing a client certificate from the Talos CA: %w", err)
	}
	return ClientCertificate{CA: s.Trust().TalosCAs(), Crt: string(issued.Crt), Key: string(issued.Key)}, nil
}

// Talosconfig returns a talosctl configuration file with one context. Equal arguments give equal text.
func (c ClientCertificate) Talosconfig(context string, endpoints, nodes []string) (string, error) {
	if context == "" {
		return "", errors.New("a talosconfig needs a name for its context")
	}
	list := func(values []string) *yamltree.Node {
		items := make([]*yamltree.Node, len(values))
		for i, value := range values {
			items[i] = yamltree.NewString(value)
		}
		return yamltree.NewList(items...)
	}
	encoded := func(pem string) *yamltree.Node {
		return yamltree.NewString(base64.StdEncoding.EncodeToString([]byte(pem)))
	}
	entry := yamltree.NewMap().Set(list(endpoints), "endpoints")
	if len(nodes) > 0 {
		entry = entry.Set(list(nodes), "nodes")
	}
	entry = entry.Set(encoded(c.CA), "ca").Set(encoded(c.Crt), "crt").Set(encoded(c.Key), "key")
	root := yamltree.NewMap().Set(yamltree.NewString(context), "context").Set(entry, "contexts", context)
	return yamltree.Write([]*yamltree.Node{root}, nil), nil
}

// ParseTalosconfig reads the credentials of a context, or of the current one if context is "".
func ParseTalosconfig(text, context string) (ClientCertificate, error) {
	roots, err := readInput(text, "")
	if err != nil {
		return ClientCertificate{}, fmt.Errorf("the talosconfig %w", err)
	}
	config := readTalosconfig(yamltree.Write(roots, nil))
	if config == nil || len(config.Contexts) == 0 {
		return ClientCertificate{}, errors.New("this is not the text of a talosconfig, which is YAML with a map of contexts; read a path with file()")
	}
	context = cmp.Or(context, config.Context)
	entry := config.Contexts[context]
	if entry == nil {
		var names []string
		for _, name := range slices.Sorted(maps.Keys(config.Contexts)) {
			names = append(names, strconv.Quote(name))
		}
		return ClientCertificate{}, fmt.Errorf("the talosconfig has no context %q; choose one of %s", context, strings.Join(names, ", "))
	}

	var parts [3]string
	for i, field := range []struct{ key, encoded string }{{"ca", entry.CA}, {"crt", entry.Crt}, {"key", entry.Key}} {
		if cause := yamltree.Unfilled(field.encoded); cause != "" {
			return ClientCertificate{}, fmt.Errorf("the %s of talosconfig context %q holds %s", field.key, context, cause)
		}
		decoded, err := base64.StdEncoding.DecodeString(field.encoded)
		if err != nil {
			return ClientCertificate{}, fmt.Errorf("the %s of talosconfig context %q is not base64", field.key, context)
		}
		if len(decoded) == 0 {
			return ClientCertificate{}, fmt.Errorf("talosconfig context %q has no %s; only contexts with a client certificate work", context, field.key)
		}
		parts[i] = string(decoded)
	}
	return ClientCertificate{CA: parts[0], Crt: parts[1], Key: parts[2], Endpoints: entry.Endpoints}, nil
}

// readTalosconfig returns nil for what machinery cannot read. Its error quotes values, so it is dropped.
func readTalosconfig(text string) *clientconfig.Config {
	defer func() { _ = recover() }() // machinery panics on a context that is null
	config, err := clientconfig.FromString(text)
	if err != nil {
		return nil
	}
	return config
}

package provider

import (
	"cmp"
	"errors"
	"maps"
	"os"
	"slices"
	"sync"

	"terraform-provider-talos/talos/internal/attr"
	"terraform-provider-talos/talos/internal/genconfig"
	"terraform-provider-talos/talos/internal/home"
	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/problem"
)

var (
	errNoCredentials = errors.New("no credentials: set talos_config, or machine_ca, machine_crt and machine_key, " +
		"or give the provider talos_config, talos_config_path or TALOSCONFIG")
	errCredentialsUnknown = errors.New("the provider's credentials are not known until apply; " +
		"add depends_on for the resource that makes them")
)

// memo keeps what was made of each key. Every resource has the same few credentials, which are slow to read.
type memo[K comparable, V any] struct{ results sync.Map }

func (m *memo[K, V]) get(key K, read func(K) (V, error)) (V, error) {
	result, _ := m.results.LoadOrStore(key, sync.OnceValues(func() (V, error) { return read(key) }))

	return result.(func() (V, error))() //nolint:forcetypeassert // Stored above.
}

func parseTalosconfig(textAndContext [2]string) (machineconfig.ClientCertificate, error) {
	return machineconfig.ParseTalosconfig(textAndContext[0], textAndContext[1])
}

func parseKeyPair(pems [3]string) (node.Credentials, error) {
	return node.NewCredentials(pems[0], pems[1], pems[2])
}

// credentialArguments are the forms in which any type takes credentials.
type credentialArguments struct {
	genconfig.PEMs

	TalosConfig attr.String `attr:"talos_config"`
}

// ownCredentials adds the write-only form, which only managed resources can have.
type ownCredentials struct {
	credentialArguments

	TalosConfigWO attr.String `attr:"talos_config_wo"`
}

// Advise makes every type that takes credentials an sdkserver.Adviser.
func (a credentialArguments) Advise() error { return emptyTalosconfig("talos_config", a.TalosConfig) }

// Advise adds the write-only form.
func (o ownCredentials) Advise() error {
	return errors.Join(o.credentialArguments.Advise(), emptyTalosconfig("talos_config_wo", o.TalosConfigWO))
}

// emptyTalosconfig is a warning and no error, because modules pass "" for an argument that is left out.
func emptyTalosconfig(argument string, text attr.String) error {
	if text.IsNull() || text.IsSet() {
		return nil
	}

	return problem.New(argument, "is empty, so other credentials are used if there are any\n"+
		"If it should hold a talosconfig, check that file and its decryption. If not, pass null.")
}

func (o ownCredentials) given() bool { return attr.AnyFieldSet(o) }

func (o ownCredentials) known() bool { return attr.FieldsKnown(o) }

func (s *session) credentialsKnown() bool {
	return attr.Known(s.config.TalosConfig, s.config.TalosConfigPath, s.config.Context)
}

// talosconfigPath also names where the path came from, for errors.
func (s *session) talosconfigPath() (path, source string) {
	if path := s.config.TalosConfigPath.Value; path != "" {
		return path, "the provider's talos_config_path"
	}

	return os.Getenv("TALOSCONFIG"), "TALOSCONFIG"
}

func (s *session) hasCredentials() bool {
	path, _ := s.talosconfigPath()

	return !s.credentialsKnown() || s.config.TalosConfig.IsSet() || path != ""
}

// providerCertificate reads the file at each use, because the same apply may write it.
func (s *session) providerCertificate() (certificate machineconfig.ClientCertificate, source string, err error) {
	talosconfig, source := s.config.TalosConfig.Value, "the provider's talos_config"

	switch {
	case !s.credentialsKnown():
		return certificate, source, errCredentialsUnknown
	case !s.hasCredentials():
		return certificate, source, errNoCredentials
	case talosconfig == "":
		var path string

		path, source = s.talosconfigPath()

		content, err := readFile(path)
		if err != nil {
			return certificate, source, problem.Blame(source, unreadable(err))
		}

		talosconfig = string(content)
	}

	certificate, err = s.talosconfigs.get([2]string{talosconfig, s.config.Context.Value}, parseTalosconfig)

	return certificate, source, problem.Blame(source, err)
}

// readFile reads a file that the user named.
func readFile(path string) ([]byte, error) {
	path, err := home.Expand(path)
	if err != nil {
		return nil, err
	}

	return os.ReadFile(path)
}

// unreadable keeps a file's content out of the error when it was given in place of its path.
func unreadable(err error) error {
	const longestLikelyPath = 256

	var pathErr *os.PathError
	if errors.As(err, &pathErr) && len(pathErr.Path) > longestLikelyPath {
		return errors.New("this looks like the content of a file; give its path")
	}

	return err
}

// certificate takes a type's own credentials, or else the provider's. source names the
// talosconfig that they came from, and is empty for the PEM arguments.
func (s *session) certificate(own ownCredentials) (certificate machineconfig.ClientCertificate, source string, err error) {
	talosconfig, source := own.TalosConfig, "talos_config"
	if !talosconfig.IsSet() {
		talosconfig, source = own.TalosConfigWO, "talos_config_wo"
	}

	switch {
	case !own.given():
		return s.providerCertificate()
	case !talosconfig.IsSet():
		return own.Certificate(), "", checkPEMsComplete(own.PEMs)
	case attr.AnyFieldSet(own.PEMs), own.TalosConfig.IsSet() && own.TalosConfigWO.IsSet():
		return certificate, source, problem.New(source, "cannot be set together with other credentials; keep one form")
	}

	certificate, err = s.talosconfigs.get([2]string{talosconfig.Value}, parseTalosconfig)

	return certificate, source, problem.Blame(source, err)
}

func checkPEMsComplete(pems genconfig.PEMs) error {
	var errs []error

	fields := attr.Fields(&pems)

	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if !fields[name].IsSet() {
			errs = append(errs, problem.New(name, "is missing; machine_ca, machine_crt and machine_key go together"))
		}
	}

	return errors.Join(errs...)
}

func (s *session) credentials(own ownCredentials) (node.Credentials, error) {
	certificate, source, err := s.certificate(own)
	if err != nil {
		return node.Credentials{}, err
	}

	credentials, err := s.keyPairs.get([3]string{certificate.CA, certificate.Crt, certificate.Key}, parseKeyPair)
	if bad, ok := errors.AsType[*node.PEMError](err); ok {
		return credentials, problem.Blame(cmp.Or(source, "machine_"+bad.Part), err)
	}

	return credentials, err
}

// plannedCredentials are those of the HCL, or of state while the HCL's are unknown. They are zero if neither can be
// read yet, which is the apply's to report.
func (s *session) plannedCredentials(prior, config ownCredentials) (credentials node.Credentials) {
	switch {
	case config.known():
		credentials, _ = s.credentials(config)
	case prior.given():
		credentials, _ = s.credentials(prior)
	}

	return credentials
}

// talosconfigEndpoints are the control planes, or the ways to them, that the credentials came with.
func (s *session) talosconfigEndpoints(own ownCredentials) (addresses []node.Address) {
	certificate, _, _ := s.certificate(own) // Bad credentials are reported where they are used.

	for _, endpoint := range certificate.Endpoints {
		if address, err := node.ParseAddress(endpoint); err == nil && endpoint != genconfig.PlaceholderEndpoint {
			addresses = append(addresses, address)
		}
	}

	return addresses
}

package genconfig

import (
	"errors"
	"fmt"
	"time"

	"terraform-provider-talos/talos/internal/attr"
	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/problem"
)

// Generator takes one cluster from its prior state to the next. It is not safe for concurrent use.
type Generator struct {
	// Prior is empty on create. Next starts as the arguments with Prior's outputs, and is changed in place.
	Prior, Next Cluster
	// Warnings collects what the user should know.
	Warnings []error
	// Visibility says what the summary shows and hides, beside its defaults.
	Visibility machineconfig.Visibility
	// Retired are the secrets, as they last were, of rotations that ended while a node may have needed their other CAs.
	Retired []string

	creating bool
	// stateless is set for the ephemeral form, which cannot tell an edited input from an old one.
	stateless bool
	// written are the arguments as the HCL has them, without defaults.
	written State
	secrets *machineconfig.Secrets
	// before and after are the secrets on either side of the rotate_ca block. drafting is set while its CAs are throwaway ones.
	before, after *machineconfig.Secrets
	drafting      bool
	// files is patch_files as planned.
	files  map[string]string
	parsed map[string]*machineconfig.Config
	// drafts is node_configs as far as it is known.
	drafts map[string]string
}

// New gives a Generator for a cluster that has state.
func New(prior, next Cluster) *Generator {
	return &Generator{Prior: prior, Next: next, files: map[string]string{}, parsed: map[string]*machineconfig.Config{}}
}

// NewCreate gives a Generator for a cluster that has none.
func NewCreate(next Cluster) *Generator {
	g := New(Cluster{State: &State{}}, next)
	g.creating = true

	return g
}

func (g *Generator) warn(err error) { g.Warnings = append(g.Warnings, problem.Split(err)...) }

func (g *Generator) warnf(format string, args ...any) { g.warn(fmt.Errorf(format, args...)) }

func (g *Generator) warnProblems(problems []problem.Problem) {
	for _, one := range problems {
		g.warn(one)
	}
}

// Create makes the secrets that a plan left unknown, and all that follows from them.
func (g *Generator) Create(now time.Time) error {
	secrets, err := g.initialSecrets()
	if err != nil {
		return err
	}

	g.useSecrets(secrets)

	if g.hasRotation() {
		g.written = *g.Next.State

		if err := g.rotate(now); err != nil {
			return err
		}
	}

	return errors.Join(g.render(), g.FillCredentials(now))
}

func (g *Generator) initialSecrets() (*machineconfig.Secrets, error) {
	if g.Next.WithSecrets.IsSet() {
		secrets, err := machineconfig.ParseSecrets(g.Next.WithSecrets.Value)

		return secrets, problem.Blame("with_secrets", err)
	}

	format, err := machineconfig.ParseFormat(g.Next.ConfigFormat.Value)
	if err != nil {
		return nil, err
	}

	return machineconfig.NewSecrets(format)
}

// Opened is the result of the ephemeral form.
type Opened struct {
	State

	Warnings []error
	// Rotation is the step into the phase of the rotate_ca block, if there is one. The nodes may have taken it long ago.
	Rotation *PhaseChange
}

// Stateless gives what a new cluster with these inputs would have, so that the ephemeral form writes the resource's
// bytes. written are the inputs without their defaults.
func Stateless(inputs, written Inputs, now time.Time) (Opened, error) {
	const emptySecrets = "is empty; give the text of a secrets.yaml, such as `talosctl gen secrets` writes"

	// The resource would make new secrets instead, and here it would do so at every run.
	if !inputs.WithSecrets.IsSet() {
		return Opened{}, problem.New("with_secrets", emptySecrets)
	}

	if r, _ := written.rotation(); written.RotateCA.IsSet() && r.WithSecrets == "" {
		return Opened{}, problem.New("rotate_ca.with_secrets", emptySecrets)
	}

	state := State{Inputs: inputs, Persist: Defaults().Persist}
	g := NewCreate(Cluster{State: &state})
	g.stateless = true

	err := g.Plan(State{Inputs: written})
	if err == nil {
		err = g.FillCredentials(now)
	}

	warnOfDefault := func(name string, given, chosen attr.String) {
		if !given.IsSet() {
			g.warn(problem.New(name, "is unset, and an ephemeral resource has no state to keep its default in: "+
				"a new release of the provider would change your nodes; set it to %q", chosen.Value))
		}
	}

	warnOfDefault("kubernetes_version", written.KubernetesVersion, state.KubernetesVersion)
	warnOfDefault("install_image", written.InstallImage, state.InstallImage)

	rotation, rotationErr := g.PhaseChange(now)

	return Opened{State: state, Warnings: g.Warnings, Rotation: rotation}, errors.Join(err, rotationErr)
}

func (g *Generator) useSecrets(secrets *machineconfig.Secrets) {
	g.secrets = secrets
	g.Next.Secrets.Set(secrets.YAML())
}

// loadSecrets parses them only when they are needed, which in a plan without changes they are not.
func (g *Generator) loadSecrets() (*machineconfig.Secrets, error) {
	if g.secrets != nil {
		return g.secrets, nil
	}

	if g.Next.Secrets.Value == "" {
		return nil, errSecretsLost
	}

	secrets, err := machineconfig.RecoverSecrets(g.Next.Secrets.Value)
	g.secrets = secrets

	return secrets, problem.Blame("secrets", err)
}

// Parse reads each text once: nodes without patches share their role's.
func (g *Generator) Parse(config string) (*machineconfig.Config, error) {
	if parsed, ok := g.parsed[config]; ok {
		return parsed, nil
	}

	parsed, err := machineconfig.Parse(config)
	if err == nil {
		g.parsed[config] = parsed
	}

	return parsed, err
}

// Fingerprint gives what `applied` holds for a config.
func (g *Generator) Fingerprint(config string) (string, error) {
	parsed, err := g.Parse(config)
	if err != nil {
		return "", err
	}

	return parsed.Fingerprint(), nil
}

// Drafts gives, after Plan, the config of each node whose inputs are known. While the secrets are unknown, they hold placeholders.
func (g *Generator) Drafts() map[string]string { return g.drafts }

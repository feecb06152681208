package provider_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/client"
	clientconfig "github.com/siderolabs/talos/pkg/machinery/client/config"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/internal/testcli"
	"terraform-provider-talos/talos/internal/acctest"
	"terraform-provider-talos/talos/talostest"
)

var rotationPhases = []string{"accept", "issue", "drop"}

// rotationGuide gives the guide's code block that has the name in the comment above it.
func rotationGuide(t *testing.T, name string) string {
	t.Helper()

	guide, err := os.ReadFile("../../../templates/guides/rotating-cas.md")
	require.NoError(t, err)

	match := regexp.MustCompile("(?s)<!-- " + name + " -->\n *```[a-z]+\n(.*?)```").FindSubmatch(guide)
	require.NotNil(t, match, "the guide has no block %q", name)

	return string(match[1])
}

func rotateCA(phase string, body ...string) string {
	if phase == "" {
		return ""
	}

	return fmt.Sprintf("rotate_ca {\nphase = %q\n%s\n}", phase, strings.Join(body, "\n"))
}

// talosAnswers dials as talosctl does.
func talosAnswers(t *testing.T, talosconfig string, n *talostest.Node) bool {
	t.Helper()

	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()

	parsed, err := clientconfig.FromString(talosconfig)
	require.NoError(t, err)

	talos, err := client.New(ctx, client.WithConfig(parsed), client.WithEndpoints(n.Endpoint()))
	require.NoError(t, err)

	defer talos.Close()

	_, err = talos.Version(ctx)

	return err == nil
}

// withCAOf lets a talosconfig trust the servers of another, so that it is the node that refuses it.
func withCAOf(t *testing.T, talosconfig, other string) string {
	t.Helper()

	ca := regexp.MustCompile(`\bca: \S+`)
	require.Regexp(t, ca, other)

	return ca.ReplaceAllString(talosconfig, ca.FindString(other))
}

// kubernetesStatus gives the API server's answer to a client certificate of talos_bootstrap. It trusts the CA in state now.
func kubernetesStatus(t *testing.T, s *acctest.Stack, certificate map[string]string) int {
	t.Helper()

	pair, err := tls.X509KeyPair([]byte(certificate["client_certificate"]), []byte(certificate["client_key"]))
	require.NoError(t, err)

	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(s.Attr(bootstrap, "cluster_ca_certificate")))

	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, s.Attr(bootstrap, "host")+"/api/v1/nodes", nil)
	require.NoError(t, err)

	// Left to itself, the client would hold back a certificate whose CA the server does not name.
	offer := func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &pair, nil }
	transport := http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots, GetClientCertificate: offer}, DisableKeepAlives: true}

	reply, err := transport.RoundTrip(request)
	require.NoError(t, err)

	defer reply.Body.Close()

	return reply.StatusCode
}

func kubernetesClient(s *acctest.Stack) map[string]string {
	return attrsOf(s, bootstrap, "client_certificate", "client_key")
}

// killWhileRotating kills the provider once the first machine has the phase, and the last has not.
func (f *fleet) killWhileRotating() {
	f.t.Helper()

	first, last := f.machines[0], f.machines[len(f.machines)-1]
	before, lastBefore := first.Config(), last.Config()
	killed := make(chan struct{})

	last.OnCall(func(string) {
		if first.Config() != before {
			<-killed
		}
	})

	f.write()
	command := f.Stack.Start("apply")
	require.Eventually(f.t, func() bool { return first.Config() != before }, 3*time.Minute, 5*time.Millisecond)
	command.KillProvider()

	_, err := command.Wait()
	close(killed)
	require.Error(f.t, err)
	require.Equal(f.t, lastBefore, last.Config())
}

func TestARotationThatIsKilledInEachPhaseFinishes(t *testing.T) {
	t.Parallel()

	for i, form := range []layout{asNodeBlocks, asForEach} {
		t.Run(string(form), func(t *testing.T) {
			t.Parallel()

			clis := testcli.Names()
			f := newFleet(t, acctest.New(t, clis[i%len(clis)]).AsProcess(), form, 1, 1)
			f.more = `resource "talos_config_new" "this" { with_secrets = talos_gen_config.this.secrets }`
			f.up()

			oldTalos, oldKubernetes := f.Attr(genConfig, "talos_config"), kubernetesClient(f.Stack)

			for _, phase := range rotationPhases {
				f.config = rotationGuide(t, phase)
				f.killWhileRotating()

				for _, m := range f.machines {
					require.True(t, talosAnswers(t, f.Attr(genConfig, "talos_config"), m.Node), "state after a kill in %s", phase)
				}

				f.Apply()
			}

			f.config = ""
			f.write()
			assert.Contains(t, acctest.OneLine(f.Apply()), "with_secrets: has the CAs from before a rotation")
			f.PlanEmpty()

			for _, m := range f.machines {
				current := f.Attr(genConfig, "talos_config")
				assert.True(t, talosAnswers(t, current, m.Node))
				assert.True(t, talosAnswers(t, f.Attr("talos_config_new.this", "talos_config"), m.Node))
				assert.False(t, talosAnswers(t, withCAOf(t, oldTalos, current), m.Node))
				assert.NotContains(t, m.Config(), "acceptedCAs")
				assert.Zero(t, m.Reboots())
			}

			assert.Equal(t, http.StatusOK, kubernetesStatus(t, f.Stack, kubernetesClient(f.Stack)))
			assert.Equal(t, http.StatusUnauthorized, kubernetesStatus(t, f.Stack, oldKubernetes))
		})
	}
}

func TestAPhaseNeedsEveryNodeAndCanBeTakenBack(t *testing.T) {
	t.Parallel()

	f := newFleet(t, acctest.New(t, testcli.Names()[0]), asForEach, 1, 1).up()
	worker, talosconfig := f.machines[1], f.Attr(genConfig, "talos_config")
	original, oldKubernetes := worker.Config(), kubernetesClient(f.Stack)
	enter := func(phase string) { f.config = rotateCA(phase, "talos = false") }

	enter("accept")
	f.up("-target=" + f.instance(f.machines[0]))

	enter("issue")
	assert.Contains(t, f.fails("apply"), "node "+worker.Address()+": would skip a phase in the rotation of its Kubernetes CA")

	enter("accept")
	f.up()
	worker.PowerOff()

	enter("issue")
	assert.Contains(t, f.fails("apply"), "node "+worker.Address()+": this phase of rotate_ca needs every node")

	worker.PowerOn()
	require.NoError(t, f.Settle())
	f.up()

	newKubernetes := kubernetesClient(f.Stack)

	for _, phase := range []string{"accept", ""} {
		enter(phase)
		f.up()
	}

	assert.Equal(t, original, worker.Config())
	assert.Equal(t, talosconfig, f.Attr(genConfig, "talos_config"))
	assert.Equal(t, http.StatusOK, kubernetesStatus(t, f.Stack, oldKubernetes))
	assert.Equal(t, http.StatusUnauthorized, kubernetesStatus(t, f.Stack, newKubernetes))
}

func TestRotatedSecretsGoBackIntoGenSecrets(t *testing.T) {
	t.Parallel()

	s := acctest.New(t, testcli.Names()[0]).AsProcess()
	s.Write("new.yaml", freshSecrets(t))

	endpoint := talostest.NewNetwork(t).KubernetesEndpoint()

	// The new CAs are unknown at first, and a second talos_gen_config follows the first.
	for _, phase := range []string{"", "accept", "issue", "drop", ""} {
		s.Config(rotatedStack(t, endpoint, rotateCA(phase, `with_secrets = terraform_data.later[0].output`)))
		assert.NotContains(t, s.Apply(), "changes more than this edit")
	}

	assert.Equal(t, valueAt(t, s.Read("new.yaml"), "certs", "os"), valueAt(t, s.Attr("talos_gen_config.pool", "control_plane_config"), "machine", "ca"))
	assert.Equal(t, s.Attr(genConfig, "machine_ca"), s.Attr("talos_gen_config.pool", "machine_ca"))

	s.Shell(rotationGuide(t, "save") + rotationGuide(t, "import"))
	assert.Equal(t, s.Attr(genConfig, "secrets"), s.Attr("talos_gen_secrets.this", "secrets"))
	assert.NotContains(t, s.PlanEmpty(), "Warning")
}

func rotatedStack(t *testing.T, endpoint, block string) string {
	t.Helper()

	return genConfigHCL(endpoint, "with_secrets = talos_gen_secrets.this.secrets", block) + rotationGuide(t, "output") + fmt.Sprintf(`
		resource "talos_gen_secrets" "this" { talos_version = "v1.6" }
		resource "terraform_data" "later" {
		  count = %d
		  input = sensitive(file("new.yaml"))
		}
		resource "talos_gen_config" "pool" {
		  cluster_name     = "demo"
		  cluster_endpoint = %q
		  with_secrets     = talos_gen_config.this.secrets
		}`, min(len(block), 1), endpoint)
}

func TestEphemeralGenConfigRotates(t *testing.T) {
	t.Parallel()

	s := acctest.New(t, testcli.Names()[len(testcli.Names())-1])
	cluster := newRunningCluster(t, "v1.13.9", 1, 0)
	n, fresh := cluster.controlPlanes[0], freshSecrets(t)
	s.Write("new.yaml", fresh)

	enter := func(phase string) {
		s.Config(`provider "talos" { alias = "offline" }
			provider "talos" { talos_config = ephemeral.talos_gen_config.this.talos_config }
			ephemeral "talos_gen_config" "this" {
			  provider           = talos.offline
			  cluster_name       = "demo"
			  cluster_endpoint   = %q
			  kubernetes_version = "1.34.3"
			  %s
			  %s
			}
			%s`, cluster.network.KubernetesEndpoint(), givenSecrets(s, cluster.secrets), rotateCA(phase, `with_secrets = file("new.yaml")`),
			resourceOn("talos_apply_config", n, "config_wo = ephemeral.talos_gen_config.this.control_plane_config"))
	}

	for _, phase := range rotationPhases {
		enter(phase)
		s.Apply()

		if phase == "issue" {
			enter("")
			assert.Contains(t, s.Fails("plan"), "foreign CA")
		}
	}

	assert.Equal(t, valueAt(t, fresh, "certs", "os"), valueAt(t, n.Config(), "machine", "ca"))
	assert.Equal(t, valueAt(t, fresh, "certs", "k8s"), valueAt(t, n.Config(), "cluster", "ca"))
	assert.NotContains(t, n.Config(), "acceptedCAs")
	assert.NotContains(t, s.Read("terraform.tfstate"), valueAt(t, fresh, "certs", "os", "key"))
}

func TestARotationGoesOnWhileWithSecretsIsUnknownAtPlan(t *testing.T) {
	t.Parallel()

	s := acctest.New(t, testcli.Names()[0])
	old := freshSecrets(t)
	path, endpoint := s.Write("old.yaml", old), talostest.NewNetwork(t).KubernetesEndpoint()

	for i, phase := range []string{"", "accept", "issue", "issue", "drop", ""} {
		s.Config(genConfigHCL(endpoint, "with_secrets = terraform_data.vault.output", rotateCA(phase)) + fmt.Sprintf(`
			resource "terraform_data" "vault" {
			  input            = sensitive(file(%q))
			  triggers_replace = %d
			}`, path, i))
		s.Apply()
	}

	s.PlanEmpty()

	config := s.Attr(genConfig, "control_plane_config")
	assert.NotEqual(t, valueAt(t, old, "certs", "os"), valueAt(t, config, "machine", "ca"))
	assert.Equal(t, valueAt(t, old, "certs", "etcd"), valueAt(t, config, "cluster", "etcd", "ca"))
	assert.NotContains(t, config, "acceptedCAs")
}

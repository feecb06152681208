package rollout_test

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/health"
	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/talostest"
)

// tunnel is an HTTP proxy that connects each of the hosts to its address.
func tunnel(t *testing.T, routes map[string]string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if !assert.Equal(t, http.MethodConnect, r.Method) || !assert.Contains(t, routes, r.Host) {
			return
		}

		server, err := new(net.Dialer).DialContext(r.Context(), "tcp", routes[r.Host])
		if err != nil {
			return
		}
		defer server.Close()

		client, _, err := http.NewResponseController(w).Hijack()
		if !assert.NoError(t, err) {
			return
		}
		defer client.Close()

		_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")

		var copying sync.WaitGroup

		copying.Go(func() { _, _ = io.Copy(client, server) })

		_, _ = io.Copy(server, client)
		_ = server.Close()

		copying.Wait()
	}
}

func TestTalosAndKubernetesAreReachedThroughHTTPSProxy(t *testing.T) {
	// Go reads the variable once, so this needs a process of its own.
	if os.Getenv("TEST_PROXY_CHILD") == "" {
		t.Parallel()

		child := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), "TEST_PROXY_CHILD=1", "NO_PROXY=", "no_proxy=")

		output, err := child.CombinedOutput()
		require.NoError(t, err, string(output))
		assert.Contains(t, string(output), "--- PASS")

		return
	}

	// Go bypasses the proxy for loopback addresses and "localhost", but not with a final dot.
	// Nothing listens on these ports: only the proxy knows the way.
	const talosAPI, kubernetesAPI = "localhost.:1", "localhost.:2"

	routes := map[string]string{}
	bastion := httptest.NewUnstartedServer(tunnel(t, routes))

	defer bastion.Close()

	t.Setenv("HTTPS_PROXY", "http://"+bastion.Listener.Addr().String())

	f := newFixture(t)
	n := f.add(machineconfig.ControlPlane, talostest.NodeOptions{Config: f.config(machineconfig.ControlPlane, "machine: {certSANs: [localhost]}")})
	f.start(0, 0)

	routes[talosAPI], routes[kubernetesAPI] = net.JoinHostPort(n.Address(), "50000"), strings.TrimPrefix(f.KubernetesEndpoint(), "https://")

	bastion.Start()
	f.reachKubernetesAt("https://"+kubernetesAPI, t.TempDir())

	require.NoError(t, f.wait(f.within(patience/4), health.Request{
		Machine: f.via(talosAPI, n.Address()), WaitFor: health.ReadyAPI,
	}))
}

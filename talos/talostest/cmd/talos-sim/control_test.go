package main

import (
	"io"
	"net/http"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/talostest"
)

func TestControlPowersWipesAndBreaksOneNode(t *testing.T) {
	dir := t.TempDir()
	userData := filepath.Join(dir, "controlplane.yaml")
	ctl := newTalosctl(t, dir, "https://127.0.0.1:1")
	ready, stop := start(t, "--count=2", "--config", userData, "--control-listen=127.0.0.1:0")
	node := ready.Nodes[0]

	post := func(path string) (int, string) {
		reply, err := http.Post(ready.ControlEndpoint+"/nodes/"+path, "", nil)
		require.NoError(t, err)

		defer reply.Body.Close()

		body, err := io.ReadAll(reply.Body)
		require.NoError(t, err)

		return reply.StatusCode, string(body)
	}

	act := func(action string) {
		code, body := post(node.Node + "/" + action)
		require.Equal(t, http.StatusNoContent, code, body)
	}

	status := func() string {
		return ctl.must("get", "machinestatus", "-o", "yaml", "--talosconfig=talosconfig", "-e", node.Endpoint, "-n", node.Address)
	}

	act("inject/clock-not-synced")
	assert.Contains(t, status(), "time is not synced")
	act("heal")
	assert.NotContains(t, status(), "time is not synced")

	act("power-off")
	act("power-on")
	act("wipe")
	assert.Contains(t, ctl.must("get", "machinestatus", "--insecure", "-e", node.Endpoint, "-n", node.Endpoint), "maintenance")

	for path, hint := range map[string]string{
		"other/wipe": "no such node", node.Node + "/melt": "power-off", node.Node + "/inject/melts": "never-returns",
	} {
		code, body := post(path)
		assert.Equal(t, http.StatusNotFound, code)
		assert.Contains(t, body, hint)
	}

	up, down := eventLine{node.Node, talostest.EventUp}, eventLine{node.Node, talostest.EventDown}
	assert.Equal(t, []eventLine{up, {ready.Nodes[1].Node, talostest.EventUp}, down, up, down, up}, stop()[:6])
}

func TestControlListensOnLoopbackOnly(t *testing.T) {
	for _, hostPort := range []string{":0", "0.0.0.0:0", "127.0.0.1"} {
		_, err := listenForControl(hostPort)
		assert.ErrorContains(t, err, "not a loopback address", hostPort)
	}
}

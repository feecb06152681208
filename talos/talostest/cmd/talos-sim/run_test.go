package main

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	patience = 2 * time.Minute
	tick     = 50 * time.Millisecond
)

// start runs the command, and returns its nodes and a function that stops it and gives its events.
func start(t *testing.T, args ...string) (readyLine, func() []eventLine) {
	t.Helper()

	readyFile := filepath.Join(t.TempDir(), "ready.json")
	s, err := parseArguments(append(args, "--ready-file", readyFile), io.Discard)
	require.NoError(t, err)

	var stdout, stderr bytes.Buffer

	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error, 1)

	go func() { done <- run(ctx, s, &stdout, &stderr) }()

	var ready readyLine

	require.Eventually(t, func() bool {
		content, err := os.ReadFile(readyFile)

		return err == nil && json.Unmarshal(content, &ready) == nil
	}, patience, tick)

	return ready, func() (events []eventLine) {
		cancel()
		require.NoError(t, <-done)
		assert.Contains(t, stderr.String(), "simulated")

		for line := range strings.Lines(stdout.String()) {
			var event eventLine

			require.NoError(t, json.Unmarshal([]byte(line), &event))
			events = append(events, event)
		}

		return events
	}
}

// talosctl runs the real talosctl in a folder that holds a generated cluster's files.
type talosctl struct {
	t   *testing.T
	dir string
}

func newTalosctl(t *testing.T, dir, kubernetesEndpoint string) talosctl {
	t.Helper()

	if _, err := exec.LookPath("talosctl"); err != nil {
		t.Fatal("talosctl is not on PATH: run make test")
	}

	ctl := talosctl{t: t, dir: dir}
	ctl.must("gen", "config", "test", kubernetesEndpoint, "--talos-version=v1.6", "--with-docs=false", "--with-examples=false")

	return ctl
}

func (c talosctl) run(args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(c.t.Context(), patience)
	defer cancel()

	cmd := exec.CommandContext(ctx, "talosctl", args...)
	cmd.Dir, cmd.Env = c.dir, []string{"HOME=" + c.dir, "TALOSCONFIG=" + filepath.Join(c.dir, "talosconfig")}
	output, err := cmd.CombinedOutput()

	return string(output), err
}

func (c talosctl) must(args ...string) string {
	c.t.Helper()

	output, err := c.run(args...)
	require.NoError(c.t, err, output)

	return output
}

func (c talosctl) eventually(args ...string) {
	c.t.Helper()
	require.EventuallyWithT(c.t, func(t *assert.CollectT) {
		output, err := c.run(args...)
		assert.NoError(t, err, output)
	}, patience, tick)
}

func TestTalosctlRunsACluster(t *testing.T) {
	t.Parallel()

	ready, stop := start(t, "--talos-version=v1.12.6", "--count=2", "--reboot-time=200ms")
	first, worker := ready.Nodes[0], ready.Nodes[1]
	ctl := newTalosctl(t, t.TempDir(), ready.KubernetesEndpoint)

	assert.Contains(t, ctl.must("get", "disks", "--insecure", "-n", first.Endpoint), "Simulated SSD")
	assert.Contains(t, ctl.must("get", "links", "--insecure", "-n", first.Endpoint, "-o", "json"), `"id": "eth0"`)

	ctl.must("apply-config", "--insecure", "--cert-fingerprint", first.Fingerprint, "-n", first.Endpoint, "-f", "controlplane.yaml")
	ctl.must("apply-config", "--insecure", "-n", worker.Endpoint, "-f", "worker.yaml")
	ctl.must("config", "endpoint", first.Endpoint)
	ctl.must("config", "node", first.Address)
	ctl.eventually("bootstrap")
	assert.Contains(t, ctl.must("health"), "waiting for all k8s nodes to report schedulable: OK")

	both := first.Address + "," + worker.Address
	assert.Equal(t, 2, strings.Count(ctl.must("version", "-n", both), "simulated"))

	ctl.must("patch", "machineconfig", "-n", worker.Address, "--patch", "machine: {sysctls: {vm.swappiness: '17'}}")
	assert.Contains(t, ctl.must("get", "machineconfig", "v1alpha1", "-n", worker.Address, "-o", "yaml"), `vm.swappiness: "17"`)

	ctl.must("kubeconfig", "kubeconfig")
	assert.FileExists(t, filepath.Join(ctl.dir, "kubeconfig"))
	assert.Contains(t, ctl.must("etcd", "members"), first.Address)
	assert.Contains(t, ctl.must("services", "-n", both), "kubelet")

	for _, kind := range []string{"members", "manifests", "staticpodstatus", "kubeletspecs", "addresses", "machinestatus", "rd"} {
		assert.Contains(t, ctl.must("get", kind, "-o", "yaml"), "spec:", kind)
	}

	ctl.must("reset", "-n", worker.Address, "--wait=false")

	happened := map[string]string{}
	for _, event := range stop() {
		happened[event.Node] += string(event.Event) + " "
	}

	assert.Equal(t, map[string]string{
		first.Node:  "up apply down up bootstrap down ",
		worker.Node: "up apply down up apply reset down ",
	}, happened)
}

func TestPortsOnOneHostAndLateUserData(t *testing.T) {
	t.Parallel()

	dir := t.TempDir()
	ready, stop := start(t, "127.0.0.1:0", "localhost:0="+filepath.Join(dir, "controlplane.yaml"))
	assert.NotEqual(t, ready.Nodes[0].Address, ready.Nodes[1].Address)

	ctl := newTalosctl(t, dir, ready.KubernetesEndpoint)
	ctl.eventually("version", "-e", ready.Nodes[1].Endpoint, "-n", "127.0.0.1")
	ctl.must("version", "--insecure", "-n", ready.Nodes[0].Endpoint)

	assert.Equal(t, []eventLine{{"127.0.0.1:0", "up"}, {"localhost:0", "up"}}, stop()[:2])
}

func TestBadArguments(t *testing.T) {
	t.Parallel()

	for text, args := range map[string][]string{
		"at least one ADDRESS":   {},
		"positive --count":       {"--count=-1", "127.0.0.1:0"},
		"not defined: -colour":   {"--colour"},
		"has no address":         {"=file"},
		"not a loopback address": {"192.0.2.1"},
		"not a Talos version":    {"127.0.0.1:0", "--talos-version=latest"},
		"is negative":            {"127.0.0.1:0", "--reboot-time=-1s"},
	} {
		s, err := parseArguments(args, io.Discard)
		if err == nil {
			err = run(t.Context(), s, io.Discard, io.Discard)
		}

		assert.ErrorContains(t, err, text)
	}
}

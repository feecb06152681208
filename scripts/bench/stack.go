package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
)

// source is any address: the stacks see one mirror, which holds the build under test.
const source = "bench.invalid/local/talos"

const requiredProvider = `
terraform {
  required_providers {
    talos = { source = "` + source + `" }
  }
}
`

const talosStack = requiredProvider + `
resource "talos_gen_config" "this" {
  cluster_name     = "bench"
  cluster_endpoint = "https://127.0.0.1:6443"
}

data "talos_machineconfig_patch" "node" {
  count        = %d
  config       = talos_gen_config.this.%s_config
  config_patch = [yamlencode({ machine = { network = { hostname = "node-${count.index}" } } })]
}
`

const baselineStack = `
resource "terraform_data" "node" {
  count = %d
  input = yamlencode({ machine = { network = { hostname = "node-${count.index}" } } })
}
`

// fillMirror copies the binary: tofu reads all of it for its checksum at each plan, as it does for a user.
func fillMirror(mirror, binary string) error {
	content, err := os.ReadFile(binary)
	if err != nil {
		return err
	}

	return writeProvider(mirror, content)
}

func writeProvider(mirror string, content []byte) error {
	dir := filepath.Join(mirror, source, "1.0.0", runtime.GOOS+"_"+runtime.GOARCH)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}

	return os.WriteFile(filepath.Join(dir, "terraform-provider-talos"), content, 0o755)
}

// A stack is a folder of HCL.
type stack string

func initStack(parent, mirror, hcl string) (stack, error) {
	dir, err := os.MkdirTemp(parent, "stack")
	if err != nil {
		return "", err
	}

	s := stack(dir)

	if err := os.WriteFile(filepath.Join(dir, "main.tf"), []byte(hcl), 0o644); err != nil {
		return "", err
	}

	return s, s.tofu("init", "-plugin-dir=../"+mirror)
}

// newStack also applies it, and plans once to warm the caches.
func newStack(parent, mirror, hcl string) (stack, error) {
	s, err := initStack(parent, mirror, hcl)
	if err != nil {
		return "", err
	}

	if err := s.tofu("apply", "-auto-approve"); err != nil {
		return "", err
	}

	return s, s.plan()
}

// plan fails unless the plan is empty.
func (s stack) plan() error { return s.tofu("plan", "-detailed-exitcode") }

func (s stack) tofu(args ...string) error {
	cmd := exec.Command("tofu", args...)
	cmd.Dir = string(s)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + string(s), "TF_INPUT=0", "TF_CLI_ARGS=-no-color"}

	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("tofu %s: %w\n%s", strings.Join(args, " "), err, output)
	}

	return nil
}

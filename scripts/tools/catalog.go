package main

import (
	"regexp"
	"strings"
)

// A tool is a program that a make target needs.
//
// Its addresses are templates: {version}, {os} and {arch} are the pin and Go's names for the
// platform, {Os} and {machine} are uname's.
type tool struct {
	name    string
	version string // what is installed when PATH has nothing suitable

	// A program on PATH will do if pattern finds at least minimum in what it prints for
	// versionArgs. Without a pattern, the pinned version is always used.
	minimum     string
	versionArgs []string
	pattern     *regexp.Regexp

	goPackage string // built with Go; conda and download are then unused
	// go install refuses a package whose module has a replace. Such a one is built in goModule, a
	// folder of the checkout whose go.mod pins it, and is told its version through versionVariable.
	goModule        string
	versionVariable string

	conda     string // package on conda-forge
	download  string // the makers' release: a zip, a tar.gz or the bare program
	checksums string // the makers' SHA-256 list for it
	linuxOnly bool
}

const (
	github    = "https://github.com/"
	hashicorp = "https://releases.hashicorp.com/"
	k8s       = "https://dl.k8s.io/release/v{version}/bin/{os}/{arch}/"
)

const pulumiModule = "scripts/pulumi"

var catalog = []tool{
	{
		name: "tofu", version: "1.11.5", conda: "opentofu",
		minimum: "1.11", versionArgs: []string{"version"}, pattern: versionAfter("OpenTofu v"),
		download:  github + "opentofu/opentofu/releases/download/v{version}/tofu_{version}_{os}_{arch}.zip",
		checksums: github + "opentofu/opentofu/releases/download/v{version}/tofu_{version}_SHA256SUMS",
	},
	{
		name: "terraform", version: "1.15.5", conda: "terraform",
		minimum: "1.11", versionArgs: []string{"version"}, pattern: versionAfter("Terraform v"),
		download:  hashicorp + "terraform/{version}/terraform_{version}_{os}_{arch}.zip",
		checksums: hashicorp + "terraform/{version}/terraform_{version}_SHA256SUMS",
	},
	{
		name: "talosctl", version: "1.12.6", conda: "talosctl",
		minimum: "1.12", versionArgs: []string{"version", "--client", "--short"}, pattern: versionAfter("Talos v"),
		download:  github + "siderolabs/talos/releases/download/v{version}/talosctl-{os}-{arch}",
		checksums: github + "siderolabs/talos/releases/download/v{version}/sha256sum.txt",
	},
	etcdTool("etcd", "--version", "etcd Version: "),
	etcdTool("etcdctl", "version", "etcdctl version: "),
	{
		name: "kube-apiserver", version: "1.34.3", conda: "kubernetes-server", linuxOnly: true,
		minimum: "1.34", versionArgs: []string{"--version"}, pattern: versionAfter("Kubernetes v"),
		download: k8s + "kube-apiserver", checksums: k8s + "kube-apiserver.sha256",
	},
	{
		name: "kubectl", version: "1.34.3", conda: "kubernetes-client",
		minimum: "1.33", versionArgs: []string{"version", "--client"}, pattern: versionAfter("Client Version: v"),
		download: k8s + "kubectl", checksums: k8s + "kubectl.sha256",
	},
	{
		// Its makers publish no SHA-256.
		name: "weed", version: "4.18", conda: "seaweedfs", linuxOnly: true,
		minimum: "4.0", versionArgs: []string{"version"}, pattern: versionAfter(`version \w+ `),
	},
	{
		name: "golangci-lint", version: "2.12.2", conda: "golangci-lint",
		minimum: "2.12", versionArgs: []string{"version"}, pattern: versionAfter("has version "),
		download:  github + "golangci/golangci-lint/releases/download/v{version}/golangci-lint-{version}-{os}-{arch}.tar.gz",
		checksums: github + "golangci/golangci-lint/releases/download/v{version}/golangci-lint-{version}-checksums.txt",
	},
	{
		name: "goreleaser", version: "2.11.2", conda: "goreleaser",
		minimum: "2.11", versionArgs: []string{"--version"}, pattern: versionAfter(`GitVersion:\s+v?`),
		download:  github + "goreleaser/goreleaser/releases/download/v{version}/goreleaser_{Os}_{machine}.tar.gz",
		checksums: github + "goreleaser/goreleaser/releases/download/v{version}/checksums.txt",
	},
	{
		name: "actionlint", version: "1.7.12", conda: "actionlint",
		minimum: "1.7", versionArgs: []string{"-version"}, pattern: versionAfter("^v?"),
		download:  github + "rhysd/actionlint/releases/download/v{version}/actionlint_{version}_{os}_{arch}.tar.gz",
		checksums: github + "rhysd/actionlint/releases/download/v{version}/actionlint_{version}_checksums.txt",
	},
	{
		name: "tfplugindocs", version: "0.25.0",
		minimum: "0.25", versionArgs: []string{"--version"}, pattern: versionAfter("Version v?"),
		goPackage: "github.com/hashicorp/terraform-plugin-docs/cmd/tfplugindocs",
	},
	hashicorpProvider("local", "2.9.0"),
	hashicorpProvider("kubernetes", "3.1.0"),
	{
		name: "pulumi", version: "3.218.0", goModule: pulumiModule,
		goPackage:       "github.com/pulumi/pulumi/pkg/v3/cmd/pulumi",
		versionVariable: "github.com/pulumi/pulumi/sdk/v3/go/common/version.Version",
	},
	{
		name: "pulumi-language-yaml", version: "1.25.0", goModule: pulumiModule,
		goPackage:       "github.com/pulumi/pulumi-yaml/cmd/pulumi-language-yaml",
		versionVariable: "github.com/pulumi/pulumi-yaml/pkg/version.Version",
	},
	{
		name: "pulumi-resource-terraform-provider", version: "3.120.0", goModule: pulumiModule,
		goPackage:       "github.com/pulumi/pulumi-terraform-bridge/v3/dynamic",
		versionVariable: "github.com/pulumi/pulumi-terraform-bridge/v3/dynamic/version.version",
	},
}

func versionAfter(prefix string) *regexp.Regexp {
	return regexp.MustCompile(prefix + `(\d+\.\d+)`)
}

func etcdTool(name, versionArg, versionPrefix string) tool {
	const release = github + "etcd-io/etcd/releases/download/v{version}/"

	return tool{
		name: name, version: "3.4.16", conda: "etcd", linuxOnly: true,
		minimum: "3.4", versionArgs: []string{versionArg}, pattern: versionAfter(versionPrefix),
		download: release + "etcd-v{version}-{os}-{arch}.tar.gz", checksums: release + "SHA256SUMS",
	}
}

func hashicorpProvider(kind, version string) tool {
	name := "terraform-provider-" + kind
	release := hashicorp + name + "/{version}/" + name + "_{version}_"

	return tool{
		name: name, version: version, conda: name,
		download: release + "{os}_{arch}.zip", checksums: release + "SHA256SUMS",
	}
}

// isProgram tells whether a file of a package is this tool. Providers carry their version in their name.
func (t tool) isProgram(fileName string) bool {
	return fileName == t.name || strings.HasPrefix(fileName, t.name+"_v"+t.version)
}

// address fills in one of the tool's templates.
func (t tool) address(template, goos, goarch string) string {
	return strings.NewReplacer(
		"{version}", t.version,
		"{os}", goos,
		"{arch}", goarch,
		"{Os}", strings.ToUpper(goos[:1])+goos[1:],
		"{machine}", strings.Replace(goarch, "amd64", "x86_64", 1),
	).Replace(template)
}

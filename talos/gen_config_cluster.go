package talos

import (
	"errors"
	"fmt"
	"strings"

	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/node"
)

// roleSpec ties a role to its attributes.
type roleSpec struct {
	role            machineconfig.Role
	patches, output string
}

var (
	controlPlaneSpec = roleSpec{machineconfig.ControlPlane, "config_patch_control_plane", "control_plane_config"}
	workerSpec       = roleSpec{machineconfig.Worker, "config_patch_worker", "worker_config"}
	roleSpecs        = []roleSpec{controlPlaneSpec, workerSpec}
)

func specOf(role machineconfig.Role) roleSpec {
	if role == machineconfig.Worker {
		return workerSpec
	}

	return controlPlaneSpec
}

// generationArguments shape the configs of both roles.
var generationArguments = []string{
	"cluster_name", "cluster_endpoint", "kubernetes_version", "config_format", "install_disk", "install_image",
	"additional_sans", "dns_domain", "registry_mirrors", "with_cluster_discovery", "with_kubespan", "with_docs",
	"with_examples", "config_patch", "allow_unknown_kinds",
}

func generationOptions(o object, format machineconfig.Format) machineconfig.Options {
	return machineconfig.Options{
		ClusterName: o.str("cluster_name"), ClusterEndpoint: o.str("cluster_endpoint"), Format: format,
		KubernetesVersion: o.str("kubernetes_version"), InstallDisk: o.str("install_disk"), InstallImage: o.str("install_image"),
		AdditionalSANs: o.nonEmptyStrs("additional_sans"), DNSDomain: o.str("dns_domain"), RegistryMirrors: o.strMap("registry_mirrors"),
		ClusterDiscovery: o.flag("with_cluster_discovery"), KubeSpan: o.flag("with_kubespan"),
		Docs: o.flag("with_docs"), Examples: o.flag("with_examples"),
	}
}

// storedOptions reads a plan or state, whose config_format this provider wrote.
func storedOptions(o object) (machineconfig.Options, error) {
	format, err := machineconfig.ParseFormat(o.str("config_format"))

	return generationOptions(o, format), err
}

// cluster is a call on one talos_gen_config.
type cluster struct {
	*call

	loadedSecrets *machineconfig.Secrets
	// storedFiles and files are patch_files in state, and as planned.
	storedFiles, files map[string]string
	parsed             map[string]*machineconfig.Config
	// rendered is node_configs as far as it is known.
	rendered map[string]string
}

func newCluster(c *call) *cluster {
	return &cluster{
		call: c, storedFiles: c.prior.strMap("patch_files"), files: map[string]string{},
		parsed: map[string]*machineconfig.Config{},
	}
}

func (c *cluster) useSecrets(secrets *machineconfig.Secrets) {
	c.loadedSecrets = secrets
	c.next.setStr("secrets", secrets.YAML())
}

// secrets are parsed only when needed, which a plan without changes does not.
func (c *cluster) secrets() (*machineconfig.Secrets, error) {
	if c.loadedSecrets != nil {
		return c.loadedSecrets, nil
	}

	if c.next.str("secrets") == "" {
		return nil, errSecretsLost
	}

	secrets, err := machineconfig.RecoverSecrets(c.next.str("secrets"))
	c.loadedSecrets = secrets

	return secrets, blame("secrets", err)
}

// parse reads each text once: nodes without patches share their role's.
func (c *cluster) parse(config string) (*machineconfig.Config, error) {
	if parsed, ok := c.parsed[config]; ok {
		return parsed, nil
	}

	parsed, err := machineconfig.Parse(config)
	if err == nil {
		c.parsed[config] = parsed
	}

	return parsed, err
}

// nodesOf reads the node blocks of a plan or state that checkNodes has passed.
func (c *cluster) nodesOf(o object) []nodeSpec {
	var nodes []nodeSpec

	for _, block := range o.blocks("node") {
		spec, _ := decodeNode(block, "address")
		nodes = append(nodes, spec)
	}

	return nodes
}

// statesOf reads what a plan or state knows of each node's machine.
func (c *cluster) statesOf(o object) map[string]nodeState {
	states := map[string]nodeState{}
	applied, nodeIDs := o.strMap("applied"), o.strMap("node_ids")

	for _, n := range c.nodesOf(o) {
		states[n.address] = nodeState{applied: applied[n.address], nodeID: nodeIDs[n.address], mode: n.mode, failure: c.notes.Failures[n.address]}
	}

	return states
}

func (c *cluster) storeStates(states map[string]nodeState) {
	applied, nodeIDs := map[string]string{}, map[string]string{}

	for address, state := range states {
		applied[address], nodeIDs[address] = state.applied, state.nodeID
		c.notes.setFailure(address, state.failure)
	}

	c.next.setStrMap("applied", applied)
	c.next.setStrMap("node_ids", nodeIDs)
}

func byAddress(nodes []nodeSpec) map[string]nodeSpec {
	index := make(map[string]nodeSpec, len(nodes))
	for _, n := range nodes {
		index[n.address] = n
	}

	return index
}

func (c *cluster) checkNodes() error {
	var errs []error

	seen := map[node.Address]bool{}
	earlier, applied := byAddress(c.nodesOf(c.prior)), c.prior.strMap("applied")

	for i, block := range c.next.blocks("node") {
		spec, err := decodeNode(block, "address")

		for _, name := range []string{"address", "role"} {
			if !block.isSet(name) {
				err = errors.Join(err, problemf(name, "must not be empty"))
			}
		}

		if err == nil && block.known("address", "endpoint", "role") {
			address, _ := node.ParseAddress(spec.address)
			if seen[address] {
				err = problemf("address", "stands in two node blocks; keep one")
			} else {
				err = checkRoleKept("role", earlier[spec.address].role, spec.role, applied[spec.address])
			}

			seen[address] = true
		}

		for _, one := range split(err) {
			errs = append(errs, fmt.Errorf("%s.%s", nodeLabel(i, block.str("address")), one.Error()))
		}
	}

	return errors.Join(errs...)
}

// nodeLabel names a block in messages by its address, which is easier to find than its position.
func nodeLabel(index int, address string) string {
	if strings.TrimSpace(address) == "" {
		return indexed("node", index)
	}

	return fmt.Sprintf("node[%q]", address)
}

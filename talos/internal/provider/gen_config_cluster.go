package provider

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"terraform-provider-talos/talos/internal/attr"
	"terraform-provider-talos/talos/internal/genconfig"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/preflight"
	"terraform-provider-talos/talos/internal/problem"
	"terraform-provider-talos/talos/internal/sdkserver"
)

// cluster is a call on one talos_gen_config. Its generator makes the configs, and its own methods deal with the nodes.
type cluster struct {
	*session
	*genConfigCall

	generator *genconfig.Generator
	// before and after are the node blocks of Prior and Next, and earlier is what state knows of their machines.
	before, after []nodeSpec
	earlier       map[string]nodeState
}

// onCluster makes a step of a method.
func (s *session) onCluster(step func(*cluster, context.Context) error) sdkserver.Step[genConfigModel] {
	return func(ctx context.Context, call *genConfigCall) error {
		c := &cluster{session: s, genConfigCall: call, before: call.Prior.specs(), after: call.Next.specs()}
		c.earlier = c.statesOf(call.Prior, c.before)

		for i, block := range call.Config.Nodes.Value[:min(len(call.Config.Nodes.Value), len(c.after))] {
			c.after[i].neverDrains = block.neverDrains()
		}

		if call.Creating() {
			c.generator = genconfig.NewCreate(call.Next.forGenerator())
		} else {
			c.generator = genconfig.New(call.Prior.forGenerator(), call.Next.forGenerator())
		}

		c.generator.Visibility, c.generator.Retired = s.visibility, retiredSecrets.Get(call.Operation)

		err := step(c, ctx)
		call.Warn(c.generator.Warnings...)

		return err
	}
}

func (m *genConfigModel) forGenerator() genconfig.Cluster {
	nodes := attr.Of[[]genconfig.Node]{State: m.Nodes.State}
	for _, block := range m.Nodes.Value {
		nodes.Value = append(nodes.Value, block.Node)
	}

	return genconfig.Cluster{State: &m.State, Nodes: nodes}
}

func (b nodeBlock) spec() (nodeSpec, error) {
	return parseNode("address", nodeAddress{Endpoint: b.Endpoint, Node: b.Address}, b.Role, b.Image, b.nodeOptions)
}

// specs leaves the blocks' faults to checkNodes.
func (m genConfigModel) specs() []nodeSpec {
	specs := make([]nodeSpec, len(m.Nodes.Value))
	for i, block := range m.Nodes.Value {
		specs[i], _ = block.spec()
	}

	return specs
}

// statesOf reads what a plan or state knows of each node's machine.
func (c *cluster) statesOf(m genConfigModel, nodes []nodeSpec) map[string]nodeState {
	states, found, machines := map[string]nodeState{}, changed.Get(c.Operation), hardware.Get(c.Operation)

	installed := installations.Get(c.Operation)

	for _, n := range nodes {
		states[n.address] = nodeState{
			applied: m.Applied.Value[n.address], nodeID: m.NodeIDs.Value[n.address], mode: n.mode,
			hardware: c.hardwareOf(machines[n.address], n), changed: found[n.address],
			pendingReboot: slices.Contains(m.PendingReboot.Value, n.address), installation: installed[n.address],
		}
	}

	return states
}

func (c *cluster) storeStates(states map[string]nodeState) {
	applied, nodeIDs, machines := map[string]string{}, map[string]string{}, map[string]node.Hardware{}
	installed, pending := map[string]*preflight.Installation{}, []string{}

	for address, state := range states {
		if state.installation != nil {
			installed[address] = state.installation
		}

		if state.pendingReboot {
			pending = append(pending, address)
		}

		applied[address], nodeIDs[address], machines[address] = state.applied, state.nodeID, state.hardware
	}

	c.Next.Applied.Set(applied)
	c.Next.NodeIDs.Set(nodeIDs)
	c.Next.PendingReboot.Set(slices.Sorted(slices.Values(pending)))
	hardware.Set(c.Operation, machines)
	installations.Set(c.Operation, installed)
}

func (c *cluster) workingCredentials() (node.Credentials, error) {
	return c.generator.WorkingCredentials(time.Now())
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

	seen, before := map[node.Address]bool{}, byAddress(c.before)

	for i, block := range c.Next.Nodes.Value {
		spec, err := block.spec()

		if !block.Address.IsSet() {
			err = errors.Join(err, problem.New("address", "must not be empty"))
		}

		if !block.Role.IsSet() {
			err = errors.Join(err, problem.New("role", "must not be empty"))
		}

		if err == nil && attr.Known(block.Address, block.Endpoint, block.Role) {
			address, _ := node.ParseAddress(spec.address)
			if seen[address] {
				err = problem.New("address", "stands in two node blocks; keep one")
			} else {
				err = checkRoleKept("role", before[spec.address].role, spec.role, c.earlier[spec.address].applied)
			}

			seen[address] = true
		}

		for _, one := range problem.Split(err) {
			errs = append(errs, fmt.Errorf("%s.%s", genconfig.NodeLabel(i, block.Address.Value), one.Error()))
		}
	}

	return errors.Join(errs...)
}

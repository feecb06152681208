package rollout

import (
	"cmp"
	"slices"

	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/node"
)

// phase is how far a node has come towards its config.
type phase int

const (
	needsConfig  phase = iota
	needsKubelet       // it has, or is getting, the wanted config with an older kubelet
	finished
)

// bootKind is what started a node's present boot. An install outranks the reboots after it.
type bootKind int

const (
	bootedEarlier bootKind = iota
	bootedByReboot
	bootedByInstall
)

// versionChange is what a rollout has done to a node's Kubernetes version.
type versionChange int

const (
	versionKept versionChange = iota
	versionStaged
	versionChanged
)

// update is a job that brings a node to a config.
type update struct {
	*job
	request Request
	change  Change
	wanted  *machineconfig.Config

	// surveyed and etcd are how it was when the rollout began, if it answered.
	surveyed *machineconfig.Config
	etcd     etcdState

	phase      phase
	boot       bootKind
	kubernetes versionChange
	pulled     []machineconfig.ComponentImage
	// manifestsEdited is set once it may hold manifests that Kubernetes lacks.
	manifestsEdited bool
	// issuerChanged is set once it may be a control plane that issues from another Kubernetes CA.
	issuerChanged bool
	// upgradedTo is, in a plan, the Talos that it will run when it gets its config.
	upgradedTo *node.Version
}

func (u *update) pending() bool { return u.phase != finished && u.err == nil }

func (u *update) controlPlane() bool { return u.wanted.Role() == machineconfig.ControlPlane }

func (u *update) isNew() bool { return u.change.Insecure || u.change.MayBeAbsent }

func (c *Coordinator) newUpdate(change Change, request Request) (*update, error) {
	change.Mode = cmp.Or(change.Mode, ModeAuto)
	if !slices.Contains(Modes(), change.Mode) {
		return nil, node.Errorf(change.Target, "%q is not a mode", change.Mode)
	}

	wanted, err := machineconfig.Parse(change.Config)
	if err != nil {
		return nil, node.Errorf(change.Target, "%v", err)
	}

	j, err := c.newJob(change.Member, request.Timeout)
	if err != nil {
		return nil, err
	}

	j.failure = change.Failure

	return &update{job: j, change: change, wanted: wanted, request: request}, nil
}

package provider

import (
	"errors"
	"time"

	"terraform-provider-talos/talos/internal/attr"
	"terraform-provider-talos/talos/internal/imagefactory"
	"terraform-provider-talos/talos/internal/lock"
	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/plan"
	"terraform-provider-talos/talos/internal/problem"
	"terraform-provider-talos/talos/internal/rollout"
	"terraform-provider-talos/talos/internal/sdkserver"
)

type providerModel struct {
	factoryArguments
	guardArguments

	TalosConfig     attr.String `attr:"talos_config"`
	TalosConfigPath attr.String `attr:"talos_config_path"`
	Context         attr.String `attr:"context"`
	MaxUnavailable  attr.Int    `attr:"max_unavailable"`
	RevealPaths     attr.List   `attr:"reveal_paths"`
	HidePaths       attr.List   `attr:"hide_paths"`

	KubernetesEndpoint attr.String `attr:"kubernetes_endpoint"`
	DeadNodes          attr.List   `attr:"dead_nodes"`
}

func providerSchema() sdkserver.Schema {
	return factorySchema().With(guardsSchema(), sdkserver.Schema{
		"talos_config": secret(optionalString(
			"Text of a talosconfig, for resources that have no credentials of their own, and for imports.")),
		"talos_config_path": optionalString(
			"Path of such a talosconfig, read when first needed. Defaults to the `TALOSCONFIG` environment variable."),
		"context": optionalString("Context to take from that talosconfig. Defaults to its current one."),
		"dead_nodes": optionalList("Addresses of machines that are gone for good. Nothing waits for them, their removal skips the reset, " +
			"and their etcd members and Kubernetes Nodes are removed. One that still answers is an error. It must be known at plan."),
		"reveal_paths": optionalList("More paths whose values `summary` shows in plans, such as `machine.env.TZ` or " +
			"`machine.files[*].content`. The cluster's own secrets are never shown."),
		"hide_paths": optionalList("Paths whose values `summary` hides, also if `reveal_paths` names them. `*` hides all."),
		"max_unavailable": optionalInt(
			"How many workers of a cluster may be down at once, whether from a change, a reset or a fault. Defaults to 1."),
		"kubernetes_endpoint": optionalString("URL at which this machine reaches the Kubernetes API, if `cluster_endpoint` is private. " +
			"Drains, syncs and waits use it, and so do `host` and the kubeconfigs. It changes no machine config."),
	})
}

// session is a configured provider. The steps that need it are its methods.
type session struct {
	config      providerModel
	coordinator *rollout.Coordinator
	visibility  machineconfig.Visibility
	planner     *plan.Planner
	clockShift  time.Duration
	copies      keyCopies
	offers      offers
	lent        lentCredentials

	talosconfigs memo[[2]string, machineconfig.ClientCertificate]
	keyPairs     memo[[3]string, node.Credentials]

	// factory is nil while one of its arguments is unknown.
	factory *imagefactory.Client
}

func (s *session) now() time.Time { return time.Now().Add(s.clockShift) }

func (s *session) configure(config providerModel, options Options) error {
	if config.MaxUnavailable.State == attr.Present && config.MaxUnavailable.Value < 1 {
		return problem.New("max_unavailable", "must be 1 or more")
	}

	if config.TalosConfig.Value != "" && config.TalosConfigPath.Value != "" {
		return problem.New("talos_config_path", "cannot be set together with talos_config; keep one")
	}

	if !config.DeadNodes.IsKnown() {
		return problem.New("dead_nodes", "must be known at plan, which says what is removed from the cluster; write the addresses out")
	}

	deadNodes, err := addressesOf("dead_nodes", config.DeadNodes)
	if err != nil {
		return err
	}

	if endpoint := &config.KubernetesEndpoint.Value; *endpoint != "" {
		parsed, err := node.ParseKubernetesEndpoint(*endpoint)
		if err != nil {
			return problem.Blame("kubernetes_endpoint", err)
		}

		*endpoint = parsed
	}

	factory, err := config.factoryClient()
	if err != nil {
		return err
	}

	for argument, paths := range map[string]attr.List{"reveal_paths": config.RevealPaths, "hide_paths": config.HidePaths} {
		if !paths.IsKnown() {
			return problem.New(argument, "must be known at plan, since it says what the plan shows; write the paths out")
		}
	}

	visibility, err := machineconfig.ParseVisibility(config.RevealPaths.Value, config.HidePaths.Value)
	if err != nil {
		return err
	}

	guards, err := config.guards()
	if err != nil {
		return errors.New(err.Error()) // As one, since the mux passes on only a provider's first error.
	}

	s.config, s.factory, s.visibility = config, factory, visibility
	s.coordinator = rollout.NewCoordinator(rollout.Options{
		MaxUnavailable: config.MaxUnavailable.Value, Pace: options.Pace, KubernetesEndpoint: config.KubernetesEndpoint.Value, DeadNodes: deadNodes,
		Guards: guards, Run: options.Run, Folder: lock.FindFolder(options.Temp),
	})
	s.planner = plan.New(s.coordinator)

	return nil
}

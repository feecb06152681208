package provider

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"time"

	"terraform-provider-talos/talos/internal/attr"
	"terraform-provider-talos/talos/internal/gate"
	"terraform-provider-talos/talos/internal/kube"
	"terraform-provider-talos/talos/internal/observe"
	"terraform-provider-talos/talos/internal/problem"
	"terraform-provider-talos/talos/internal/sdkserver"
)

// defaultStableFor outlasts the minute for which an operator's status can be stale.
const defaultStableFor = "90s"

var (
	apiVersionPattern = regexp.MustCompile(`^([a-z0-9][a-z0-9.-]*/)?v[a-z0-9]+$`)
	kindPattern       = regexp.MustCompile(`^[A-Z][A-Za-z0-9]*$`)
	namespacePattern  = regexp.MustCompile(`^[a-z0-9-]*$`)
)

// guardArguments are the provider's blocks that protect workloads.
type guardArguments struct {
	Pools attr.Of[[]poolBlock] `attr:"pool"`
	Gates attr.Of[[]gateBlock] `attr:"gate"`
}

type poolBlock struct {
	NodeSelector   attr.String `attr:"node_selector"`
	MaxUnavailable attr.Int    `attr:"max_unavailable"`
}

type gateBlock struct {
	APIVersion    attr.String `attr:"api_version"`
	Kind          attr.String `attr:"kind"`
	Namespace     attr.String `attr:"namespace"`
	Name          attr.String `attr:"name"`
	LabelSelector attr.String `attr:"label_selector"`
	Expression    attr.String `attr:"expression"`
	StableFor     attr.String `attr:"stable_for"`
	NodeSelector  attr.String `attr:"node_selector"`
}

func guardsSchema() sdkserver.Schema {
	return sdkserver.Schema{
		"pool": optionalBlocks("Nodes of either role with a budget of their own. A node must fit the provider's budget and that of each of its pools.",
			sdkserver.Schema{
				"node_selector":   requiredString("Label selector for the pool's Kubernetes Nodes, such as `role=storage`."),
				"max_unavailable": optionalInt("How many of them may be down at once. Defaults to 1."),
			}),
		"gate": optionalBlocks("A condition on Kubernetes objects. It must hold before a node is disrupted, and again after the node is back.",
			sdkserver.Schema{
				"api_version":    requiredString("API version of the objects, such as `ceph.rook.io/v1`."),
				"kind":           requiredString("Their kind, such as `CephCluster`."),
				"namespace":      optionalString("Their namespace. Defaults to all."),
				"name":           optionalString("Name of the object. Without this and `label_selector`, every object of the kind counts."),
				"label_selector": optionalString("Label selector for the objects, in place of `name`."),
				"expression":     requiredString("CEL over `object`, such as `object.status.ceph.health == \"HEALTH_OK\"`. It must be true of each object."),
				"stable_for":     optionalString("How long it must hold without a break. Defaults to `" + defaultStableFor + "`."),
				"node_selector":  optionalString("Label selector for the Nodes that it guards. Defaults to all."),
			}),
	}
}

func (a guardArguments) guards() (guards observe.Guards, _ error) {
	var errs []error

	const unknown = "must be known at plan, which checks it; write its values out"
	if !a.Pools.IsKnown() {
		return guards, problem.New("pool", unknown)
	}
	if !a.Gates.IsKnown() {
		return guards, problem.New("gate", unknown)
	}

	for i, block := range a.Pools.Value {
		pool, err := block.pool(problem.Index("pool", i))
		guards.Pools, errs = append(guards.Pools, pool), append(errs, err)
	}
	for i, block := range a.Gates.Value {
		parsed, err := block.gate(problem.Index("gate", i))
		guards.Gates, errs = append(guards.Gates, parsed), append(errs, err)
	}
	return guards, errors.Join(errs...)
}

func (b poolBlock) pool(label string) (observe.Pool, error) {
	nodes, err := kube.ParseSelector(b.NodeSelector.Value)
	err = problem.Blame(label+".node_selector", err)

	if !b.MaxUnavailable.IsNull() && b.MaxUnavailable.Value < 1 {
		err = errors.Join(err, problem.New(label+".max_unavailable", "must be 1 or more"))
	}
	return observe.Pool{Nodes: nodes, MaxUnavailable: max(b.MaxUnavailable.Value, 1)}, err
}

func (b gateBlock) gate(label string) (gate.Gate, error) {
	labels, labelsErr := kube.ParseSelector(b.LabelSelector.Value)
	nodes, nodesErr := kube.ParseSelector(b.NodeSelector.Value)
	expression, expressionErr := gate.Compile(b.Expression.Value)
	stableFor, stableErr := time.ParseDuration(cmp.Or(b.StableFor.Value, defaultStableFor))

	errs := []error{
		problem.Blame(label+".label_selector", labelsErr), problem.Blame(label+".node_selector", nodesErr), problem.Blame(label+".expression", expressionErr),
	}
	check := func(holds bool, argument, message string) {
		if !holds {
			errs = append(errs, problem.New(label+"."+argument, "%s", message))
		}
	}
	check(apiVersionPattern.MatchString(b.APIVersion.Value), "api_version", `is not an API version; write it like "v1" or "ceph.rook.io/v1"`)
	check(kindPattern.MatchString(b.Kind.Value), "kind", `is not a kind; write it as a manifest does, like "CephCluster"`)
	check(namespacePattern.MatchString(b.Namespace.Value), "namespace", "may hold only small letters, digits and hyphens")
	check(!b.Name.IsSet() || !b.LabelSelector.IsSet(), "name", "cannot be set together with label_selector; keep one")
	check(stableErr == nil && stableFor >= 0, "stable_for", `is not a duration; write it like "30s" or "5m"`)

	return gate.Gate{
		Name: fmt.Sprintf("%s (%s)", label, b.Kind.Value), Expression: expression, Nodes: nodes, StableFor: stableFor,
		Objects: kube.Query{APIVersion: b.APIVersion.Value, Kind: b.Kind.Value, Namespace: b.Namespace.Value, Name: b.Name.Value, Labels: labels},
	}, errors.Join(errs...)
}

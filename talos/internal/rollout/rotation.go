package rollout

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/node"
)

// Rotation is a phase of a CA rotation that the nodes are to enter.
type Rotation struct {
	// Trust is what the phase gives every node.
	Trust machineconfig.Trust
	// Before are credentials of the phase that it follows, and After its own.
	Before, After node.Credentials
	// Other, if set, are of the Talos CA that Before are not. They reach a node that is further away.
	Other node.Credentials
	// WayBack says how such a node is brought along, where the phase in between will not do.
	WayBack string
	// Begins is set if the phase is known to begin with this plan. Otherwise only nodes with a pending config are asked.
	Begins bool
	// Reversible is set if the phase harms no node that is left out of it, so that one which does not answer is no obstacle.
	Reversible bool
}

// PlanRotation enters a phase into the roster. The plans that follow fail for a node of the cluster that is not
// ready for it. Those are all that take their config from the same source.
func (c *Coordinator) PlanRotation(rotation Rotation) {
	c.clusterKey(rotation.Other) // It ties the two CAs together.

	cluster := c.clusterKey(rotation.Before)

	c.mu.Lock()
	defer c.mu.Unlock()

	c.rotations[cluster] = rotation
}

// Rotates reports whether this plan begins a phase in the cluster of the credentials.
func (c *Coordinator) Rotates(credentials node.Credentials) bool {
	cluster := c.clusterKey(credentials)

	c.mu.Lock()
	defer c.mu.Unlock()

	return c.rotations[cluster].Begins
}

// plannedRotation gives the phase that the node must be ready for, if there is one. Once the apply has begun, nodes
// restart, and it is for each one's own step to refuse.
func (c *Coordinator) plannedRotation(keep Keep) (Rotation, bool) {
	cluster := c.clusterKey(keep.Credentials)

	c.mu.Lock()
	defer c.mu.Unlock()

	rotation, planned := c.rotations[cluster]

	return rotation, planned && (rotation.Begins || keep.Pending) && keep.Target.Endpoint != node.Address{} && !c.roster.applying.Load()
}

// checkRotation asks the node itself, since a run that was killed leaves state behind it.
func (c *Coordinator) checkRotation(ctx context.Context, keep Keep) error {
	rotation, planned := c.plannedRotation(keep)
	if !planned {
		return nil
	}

	active, err := visit(ctx, Member{Target: keep.Target, Credentials: rotation.Before}, readActiveAgain)
	if node.Is(err, node.ForeignCA, node.Refused) && rotation.Other.Cluster() != "" {
		if other, otherErr := visit(ctx, Member{Target: keep.Target, Credentials: rotation.Other}, readActiveAgain); otherErr == nil {
			active, err = other, nil
		}
	}

	switch {
	case node.Is(err, node.Maintenance), err != nil && (keep.New || keep.Insecure || rotation.Reversible):
		return nil
	case err != nil:
		return node.Errorf(keep.Target, "this phase of rotate_ca needs every node, and this one cannot be asked (%s)", node.Problem(err)).
			WithHint("bring it back; if it is gone for good, take it out of the HCL")
	}

	if err = rotation.checkPhase(keep.Target, active); err != nil {
		return err
	}

	if _, err = visit(ctx, Member{Target: keep.Target, Credentials: rotation.After}, readActiveAgain); err != nil {
		return node.Errorf(keep.Target, "has the config of the last phase of rotate_ca, but does not work with the credentials of this one (%s)", node.Problem(err)).
			WithHint("reboot it, so that a control plane signs its certificate again")
	}

	return nil
}

// readActiveAgain tries twice, as a refused certificate can show as a broken connection.
func readActiveAgain(ctx context.Context, c *node.Client) (*machineconfig.Config, error) {
	active, err := readActive(ctx, c)
	if node.IsRetryable(err) && ctx.Err() == nil {
		return readActive(ctx, c)
	}

	return active, err
}

func (r Rotation) checkPhase(target node.Target, active *machineconfig.Config) error {
	skipped := active.Trust().Skips(r.Trust)
	if len(skipped) == 0 {
		return nil
	}

	return verdict{node.Errorf(target, "would skip a phase in the rotation of its %s", strings.Join(skipped, " and ")).
		WithHint(cmp.Or(r.WayBack, `apply the rotate_ca phase in between, without -target, until every node has it; in mode "staged" that takes a reboot`))}
}

// checkTrust refuses a change of CAs that cuts the node off from its peers, or from this provider.
func (u *update) checkTrust(s *step) error {
	has, wants := s.active.Trust(), s.next.Trust()

	if err := (Rotation{Trust: wants}).checkPhase(u.Target, s.active); err != nil {
		return err
	}

	if !has.SameTalosCAs(wants) && (!u.Credentials.Trusts(s.next.MachineCA()) || !u.Credentials.IssuedBy(wants.TalosCAs())) {
		return errOutdatedCredentials(u.Target)
	}

	return nil
}

func errOutdatedCredentials(target node.Target) error {
	return verdict{node.Errorf(target, "its credentials would not reach it once it has the Talos CAs of its new config").
		WithHint("finish the last phase of rotate_ca, and use the talos_config that it gave")}
}

// changesCAs reports whether the survey found other Talos CAs on the node than it is to have, or another Kubernetes issuer.
func (u *update) changesCAs() bool {
	return u.surveyed != nil && (!u.surveyed.Trust().SameTalosCAs(u.wanted.Trust()) || !u.surveyed.SameKubernetesIssuer(u.wanted))
}

// awaitSigners holds a worker's new CAs back until the control planes have them. The worker then asks any one of
// them for a certificate, and for the CAs of its clients, and does not ask again for twelve hours.
// It reports whether it saw a control plane that has them.
func (u *update) awaitSigners(ctx context.Context, s *step) (seen bool, err error) {
	if !s.needsSigner() {
		return false, nil
	}

	for last := u.request.Whole; ; {
		lagging, answered := findControlPlane(ctx, u.signers(ctx), s.lags)

		switch {
		case lagging == nil && answered:
			return true, nil
		case lagging == nil && last:
			u.warnf("gets other CAs, although no control plane could be asked whether it has them; if one has not, reboot this node once it has")

			return false, nil
		case last:
			return false, refusal{node.Errorf(u.Target, "would get other CAs before control plane %s, which signs its certificate", lagging.Target).
				WithHint(u.hintSignersFirst())}
		}

		waited, err := u.queueBehind(ctx, u.pace.Siblings, changingControlPlane)
		if err != nil {
			return false, err
		}

		last = !waited
	}
}

func (u *update) hintSignersFirst() string {
	if u.request.Whole {
		return `give the control planes node blocks too, in a mode other than "staged"`
	}

	return "change the control planes first: add depends_on = [the control planes' talos_apply_config] to this resource"
}

// signers are the ways to each control plane that a worker, its HCL or this run knows.
func (u *update) signers(ctx context.Context) (signers []Member) {
	for _, way := range slices.Concat(u.change.Signers, u.cluster.knownControlPlanes(), u.otherControlPlanes(ctx, false)) {
		if !slices.ContainsFunc(signers, func(known Member) bool { return known.Target.Node.Same(way.Target.Node) }) {
			signers = append(signers, way)
		}
	}

	return signers
}

// lags reports whether a control plane would sign other certificates than the worker is to get.
func (s *step) lags(signer *machineconfig.Config) bool {
	return !signer.Trust().Signs(s.active.Trust(), s.next.Trust()) || s.outdated != nil && !signer.SameKubernetesIssuer(s.next)
}

// findControlPlane gives one whose config matches, and reports whether any answered. One that does not signs nothing.
func findControlPlane(ctx context.Context, ways []Member, matches func(*machineconfig.Config) bool) (found *Member, answered bool) {
	configs := make([]*machineconfig.Config, len(ways))

	inParallel(ways, func(i int, way Member) { configs[i], _ = visit(ctx, way, readActiveAgain) })

	for i, config := range configs {
		if config == nil || config.Role() != machineconfig.ControlPlane {
			continue
		}

		if matches(config) {
			return &ways[i], true
		}

		answered = true
	}

	return nil, answered
}

// checkServedCAs waits for a worker's API to follow its config. It takes the config at once, but goes on accepting the
// former CAs until a control plane has signed for it, and shows no sign of that on a connection that is open.
func (h Health) checkServedCAs(ctx context.Context, c *node.Client) error {
	if h.FormerCAs == "" {
		return nil
	}

	active, err := readActive(ctx, c)
	if err != nil {
		return err
	}

	served, err := c.ServedCAs(ctx)

	switch {
	case err != nil && !node.Is(err, node.NotFound):
		return ignoring(err, node.Unsupported)
	case active.Trust().IsServed(served, h.FormerCAs):
		return nil
	default:
		return node.Pending(c.Target(), "using its former Talos CAs, although its config has the new ones").
			WithHint("check that it reaches port 50001 of the control planes, and that they have the new CAs; if so, reboot it")
	}
}

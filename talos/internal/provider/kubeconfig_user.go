package provider

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"terraform-provider-talos/talos/internal/attr"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/observe"
	"terraform-provider-talos/talos/internal/problem"
	"terraform-provider-talos/talos/internal/sdkserver"
)

// kubeconfigUser asks for a kubeconfig that is not the admin's.
type kubeconfigUser struct {
	User   attr.String `attr:"user"`
	Groups attr.List   `attr:"groups"`
	CrtTTL attr.String `attr:"crt_ttl"`
}

func kubeconfigUserSchema() sdkserver.Schema {
	return sdkserver.Schema{
		"user":    optionalString("Name of a Kubernetes user. The certificate is then that user's, and may do only what RBAC grants."),
		"groups":  optionalList("Groups of `user`. `system:masters` is refused."),
		"crt_ttl": optionalString("Lifetime of the certificate of `user`, which Kubernetes cannot revoke. Defaults to `24h`."),
	}
}

// check never lets an argument that came out empty fall back to the admin.
func (u kubeconfigUser) check() (ttl time.Duration, err error) {
	ttl, err = problem.Duration("crt_ttl", u.CrtTTL.Value, 24*time.Hour)

	if strings.TrimSpace(u.User.Value) == "" {
		err = errors.Join(err, problem.New("user", "is empty or unset; name the user, or leave out user, groups and crt_ttl for an admin kubeconfig"))
	}
	if slices.Contains(u.Groups.Value, "system:masters") {
		err = errors.Join(err, problem.New("groups", "has system:masters, which RBAC cannot limit; remove it, or leave out user and groups for an admin kubeconfig"))
	}

	return ttl, err
}

// kubeconfigOf signs the certificate here, with the CA in the node's config: the node itself issues only the admin's.
func (s *session) kubeconfigOf(ctx context.Context, u kubeconfigUser, c connection, limit time.Duration) (kubeconfigOutputs, error) {
	if u.User.IsNull() && u.Groups.IsNull() && u.CrtTTL.IsNull() {
		return s.fetchKubeconfig(ctx, c, limit)
	}

	ttl, userErr := u.check()
	machine, err := s.machine(c)

	if err := errors.Join(userErr, err); err != nil {
		return kubeconfigOutputs{}, err
	}

	admin, err := s.fetchKubeconfig(ctx, c, limit)
	if err != nil {
		return kubeconfigOutputs{}, err
	}

	config, err := node.Visit(ctx, machine.Target, machine.Credentials, limit, observe.ActiveConfig)
	if err != nil {
		return kubeconfigOutputs{}, err
	}

	crt, key, err := config.IssueKubernetesClient(u.User.Value, attr.NonEmpty(u.Groups), time.Now(), ttl)
	if err != nil {
		return kubeconfigOutputs{}, node.Errorf(machine.Target, "%v", err)
	}

	kubeconfig, err := node.KubeconfigFor(admin.Raw.Value, u.User.Value, crt, key)

	return outputsOf(kubeconfig), err
}

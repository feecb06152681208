package rollout

import (
	"context"
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"strings"

	"terraform-provider-talos/talos/internal/kube"
	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/observe"
	"terraform-provider-talos/talos/internal/retry"
	"terraform-provider-talos/talos/internal/safety"
)

// unsyncedEntry marks a cluster that has yet to get an edit of its manifests.
const unsyncedEntry = "unsynced"

// ownManifestPaths matches the paths from which Talos renders its own manifests. The cluster's endpoint is left out:
// it matters only without KubePrism, and a new one often does not answer yet.
var ownManifestPaths = regexp.MustCompile(`^(cluster\.(proxy|coreDNS|network\.(dnsDomain|podSubnets|serviceSubnets|cni\.(name|flannel)))|` +
	`machine\.features\.(kubePrism|kubernetesTalosAPIAccess)|Kube(Proxy|CoreDNS|Network|FlannelCNI|Prism|TalosAPIAccess)Config)\b`)

// userManifestEdits reports whether the step brings inline or extra manifests, and whether it drops any. An edit does both.
func (s *step) userManifestEdits() (brings, drops bool) {
	lacksAny := func(list, of []machineconfig.UserManifest) bool {
		return slices.ContainsFunc(of, func(m machineconfig.UserManifest) bool { return !slices.Contains(list, m) })
	}
	before, after := s.active.UserManifests(), s.next.UserManifests()

	return lacksAny(before, after), lacksAny(after, before)
}

// needsSync reports whether the step edits manifests that the provider keeps up to date. noteUpgrade has kube-proxy's
// version, which must wait for every API server.
func (u *update) needsSync(s *step) bool {
	upgrade := safety.Moves(versionsOf(s.active).APIServer, versionsOf(s.next).APIServer)
	brings, _ := s.userManifestEdits()
	own := slices.ContainsFunc(s.paths, ownManifestPaths.MatchString)

	return u.controlPlane() && (own && !upgrade || brings && u.change.SyncUserManifests)
}

// warnOfUnsynced tells of an edit to manifests that will not reach a running cluster. Talos only creates what is missing.
func (u *update) warnOfUnsynced(ctx context.Context, s *step) {
	brings, drops := s.userManifestEdits()
	ignored, staged := brings && drops && !u.change.SyncUserManifests, s.staged() && u.needsSync(s)

	if !ignored && !staged {
		return
	}

	if bootstrapped, err := u.client.HasEtcdData(ctx); err == nil && !bootstrapped {
		return
	}

	if ignored {
		u.warnf("the edit to its inline or extra manifests will not reach the objects that exist in Kubernetes; " +
			"set sync_manifests = true on this resource to apply it")
	}

	if staged {
		u.warnf("the edit to its manifests is only staged, and will not reach Kubernetes; " +
			"after the reboot, run talosctl upgrade-k8s with the same version")
	}
}

// noteManifests comes before the step is sent, so that a run that is killed leaves word of it.
func (u *update) noteManifests(ctx context.Context, s *step) {
	u.warnOfUnsynced(ctx, s)

	if !s.staged() && u.needsSync(s) {
		u.manifestsEdited = true
		u.cluster.files.Write(unsyncedEntry, "")
	}
}

func (u *update) editedManifests() bool { return u.manifestsEdited }

// ManifestsPending reports whether a run on this machine ended between an edit of the cluster's manifests and its sync.
func (c *Coordinator) ManifestsPending(credentials node.Credentials) bool {
	_, pending := c.clusterOf(credentials).files.Read(unsyncedEntry)

	return pending
}

// finishManifests syncs the manifests after an edit, or once an upgrade has brought every API server to its version.
func (c *Coordinator) finishManifests(ctx context.Context, request Request, updates []*update) ([]string, error) {
	entry := request.SyncManifests
	withUser := request.SyncUserManifests || slices.ContainsFunc(updates, func(u *update) bool { return u.change.SyncUserManifests })
	edited := slices.IndexFunc(updates, (*update).editedManifests)
	upgraded := slices.IndexFunc(updates, func(u *update) bool { return u.controlPlane() && u.kubernetes == versionChanged })

	switch {
	case edited >= 0:
		entry = &updates[edited].Machine
	case entry == nil && upgraded >= 0:
		entry = &updates[upgraded].Machine
	}

	// A cluster that gets its first configs has nothing to bring up to date.
	if entry == nil || slices.ContainsFunc(updates, func(u *update) bool {
		return u.Target == entry.Target && (u.installed || u.outcome == Assumed)
	}) {
		return nil, nil
	}

	j, err := c.newJob(*entry, request.Timeout)
	if err != nil {
		return nil, err
	}

	defer j.close()

	// An old Talos does not show what is staged.
	if slices.ContainsFunc(updates, func(u *update) bool { return u.controlPlane() && u.kubernetes == versionStaged }) {
		j.warnf("the new Kubernetes version is only staged, so kube-proxy and CoreDNS stay as they are; after the reboots, run talosctl upgrade-k8s with the same version")

		return j.warnings, nil
	}

	var due bool

	err = j.pollUnlessStopped(ctx, func(ctx context.Context) (err error) {
		due, err = j.manifestsAreDue(ctx, request.SyncManifests != nil || upgraded >= 0)

		return err
	})
	if errors.As(err, new(stopped)) && edited < 0 {
		return nil, nil // The control plane that is last to be upgraded will do it.
	}

	if err == nil && due {
		// The node renders them again a moment after it has taken a config.
		if edited >= 0 {
			retry.Sleep(ctx, j.pace.Network)
		}

		err = j.syncInTurn(ctx, withUser)
	}

	if err == nil {
		j.cluster.files.Remove(unsyncedEntry)
	}

	return j.warnings, err
}

// manifestsAreDue reports whether the cluster is bootstrapped and all its API servers have one version. After an
// upgrade it gives a retryable error until they all run it.
func (j *job) manifestsAreDue(ctx context.Context, upgrade bool) (bool, error) {
	config, err := observe.NextConfig(ctx, j.client)
	if err != nil {
		return false, err
	}

	servers, err := j.cluster.APIServers(ctx, j.Machine)

	for _, server := range servers {
		switch {
		case safety.Moves(server.Configured, versionsOf(config).APIServer):
			return false, nil
		case upgrade && !server.Settled():
			err = node.Pending(j.Target, "waiting for the API servers before the manifests are synced: %s", server.Trouble())
		}
	}

	return len(servers) > 0, err
}

func (j *job) syncInTurn(ctx context.Context, withUser bool) error {
	turn, err := j.enter(ctx, j.cluster.manifests, nil)
	if err != nil {
		return err
	}

	defer turn.Leave()

	j.logf(ctx, "syncing its manifests")

	ctx, cancel := context.WithTimeout(ctx, j.timeout)
	defer cancel()

	return j.syncManifests(ctx, withUser)
}

func (j *job) syncManifests(ctx context.Context, withUser bool) error {
	var own, user []json.RawMessage

	err := node.Poll(ctx, func(ctx context.Context) error {
		rendered, err := j.client.Manifests(ctx)
		own = rendered.Talos

		if err == nil && withUser {
			user, err = j.userObjects(ctx, rendered)
		}

		return err
	})
	if err != nil {
		return err
	}

	api, err := j.dialKubernetes(ctx)
	if err != nil {
		return err
	}

	defer api.Close()

	err = api.SyncManifests(ctx, own)

	if len(user) > 0 && ctx.Err() == nil {
		skipped, userErr := api.SyncUserManifests(ctx, user)
		err = errors.Join(err, userErr)

		if len(skipped) > 0 {
			j.warnf("the sync left alone these objects of its manifests: %s", strings.Join(skipped, ", "))
		}
	}

	if err == nil {
		return nil
	}

	hint := "correct the manifest, and apply again"
	if retry.Ended(ctx) != nil {
		hint = observe.HintReachKubernetes + ", and apply again"
	}

	return node.Errorf(j.Target, "has its config, but not all its manifests, such as kube-proxy and CoreDNS, may have reached Kubernetes: %v", err).WithHint(hint)
}

// userObjects takes inline manifests from the config: the node renders them only after it has downloaded the others.
func (j *job) userObjects(ctx context.Context, rendered node.Manifests) ([]json.RawMessage, error) {
	active, err := observe.ActiveConfig(ctx, j.client)
	if err != nil {
		return nil, err
	}

	var all []json.RawMessage

	for i, manifest := range active.UserManifests() {
		objects, downloaded := rendered.User[manifest.ID]

		if manifest.URL == "" {
			objects, err = kube.SplitManifest(manifest.Inline)
		}

		switch {
		case err != nil:
			return nil, node.Errorf(j.Target, "number %d of its extra and inline manifests %v", i+1, err)
		case manifest.URL != "" && !downloaded:
			return nil, node.Pending(j.Target, "downloading number %d of its extra manifests", i+1).
				WithHint("check the URL; talosctl logs controller-runtime says why it fails")
		}

		all = append(all, objects...)
	}

	return all, nil
}

package talos

import (
	"context"
	"errors"
	"slices"
	"strings"

	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/rollout"
)

func planGenConfig(ctx context.Context, call *call) error {
	c := newCluster(call)
	c.planDefaults()

	if err := errors.Join(c.planFormat(), c.planSecrets(), c.checkPersist(), c.checkNodes(), checkRenewal(c.next)); err != nil {
		return err
	}

	secretsToCome := !c.next.known("secrets")

	if err := c.render(); err != nil {
		return err
	}

	c.advise()

	if secretsToCome {
		// What was rendered holds placeholder secrets, and served only to validate the inputs.
		c.next.setUnknown("control_plane_config", "worker_config", "node_configs", "summary", "applied", "patch_files")
	}

	if err := c.planCredentials(); err != nil {
		return err
	}

	if c.creating() && c.next.isSet("node") {
		c.next.setUnknown("applied")
	}

	switch {
	case c.replacing() && !c.next.isSet("with_secrets"):
		c.warnf("talos_gen_config: a replacement makes new secrets, and discards those of cluster %q\n%s", c.next.str("cluster_name"), noRotation)
	case secretsToCome && c.prior.isSet("secrets"):
		c.warn(problemf("with_secrets", "is known only after apply, which fails if it holds other CAs or keys, as that of a replaced "+
			"talos_gen_secrets does\n%s", noRotation))
	case !c.creating() && c.next.known("cluster_endpoint") && c.changed("cluster_endpoint"):
		c.warn(problemf("cluster_endpoint", "changes; %s", rollout.StaleKubeconfig))
	}

	c.planNodeIDs()

	return c.planNodes(ctx, secretsToCome)
}

// planDefaults freezes the defaults that follow Talos, and keeps inherited values that the HCL leaves out.
func (c *cluster) planDefaults() {
	for name, value := range map[string]string{
		"kubernetes_version": machineconfig.DefaultKubernetesVersion,
		"install_image":      machineconfig.DefaultInstallImage,
	} {
		switch {
		case c.config.isSet(name):
		case c.creating():
			c.next.setStr(name, value)
		default:
			c.next[name] = c.prior[name]
		}
	}

	for _, name := range c.prior.strs("inherited") {
		if _, isArgument := c.config[name]; isArgument && c.config.isNull(name) {
			c.next[name] = c.prior[name]
		}
	}
}

// planFormat keeps the stored format until talos_version is edited.
func (c *cluster) planFormat() error {
	switch {
	case !c.next.known("talos_version"):
		c.next.setUnknown("config_format")
	case c.creating() || c.changed("talos_version"):
		format, err := machineconfig.ParseFormat(c.next.str("talos_version"))
		c.next.setStr("config_format", format.String())

		return blame("talos_version", err)
	case c.prior.str("secrets") == "" && !c.next.known("with_secrets"):
		c.next.setUnknown("config_format")
	case c.prior.str("secrets") == "":
		if recovered := c.recoveredConfig(); recovered != nil {
			c.next.setStr("config_format", recovered.LegacyFormat(c.next.str("talos_version")).String())
		}
	}

	return nil
}

func (c *cluster) planSecrets() error {
	switch {
	case !c.next.known("with_secrets"), c.creating() && !c.next.isSet("with_secrets"):
		c.next.setUnknown("secrets")

		// Placeholders let the plan validate the other inputs. Their format changes nothing that is validated.
		format, _ := machineconfig.ParseFormat(c.next.str("config_format"))
		placeholders, err := machineconfig.PlaceholderSecrets(format)
		c.loadedSecrets = placeholders

		return err
	case c.next.isSet("with_secrets") && (c.changed("with_secrets") || c.prior.str("secrets") == ""):
		return c.planGivenSecrets()
	case c.prior.str("control_plane_config") == "":
		return errSecretsLost
	default:
		return nil
	}
}

func (c *cluster) planGivenSecrets() error {
	given, err := machineconfig.ParseSecrets(c.next.str("with_secrets"))
	if err != nil {
		return blame("with_secrets", err)
	}

	if c.prior.str("secrets") != "" {
		stored, err := c.secrets()
		if err != nil {
			return err
		}

		if lost := stored.Loses(given); len(lost) > 0 {
			// -replace is no way out: Terraform plans the update first, and would stop here too.
			return problemf("with_secrets", "would swap this cluster's %s\n"+
				"To keep the cluster, give its own secrets or remove with_secrets. If a talos_gen_secrets was replaced, this resource "+
				"still has the old ones: save its secrets attribute as secrets.yaml, run `terraform state rm` on the talos_gen_secrets, "+
				"and `terraform import` it from that file. To swap them on purpose, for a new cluster or "+
				"after `talosctl rotate-ca`, save the secrets attribute, run `terraform state rm` on this resource and apply again.",
				strings.Join(lost, ", "))
		}

		if stored.YAML() == given.YAML() {
			return nil
		}
	}

	c.useSecrets(given)

	return nil
}

// checkPersist lets old HCL through, and refuses only a new request for what cannot be had.
func (c *cluster) checkPersist() error {
	if !c.next.known("persist") || c.next.flag("persist") {
		return nil
	}

	problem := problemf("persist", "false is invalid since Talos 1.6, so generated configs always persist; remove this argument")
	if !c.creating() && c.changed("persist") && !slices.Contains(c.prior.strs("inherited"), inheritedByImport) {
		return problem
	}

	c.warn(problem)

	return nil
}

// advise speaks when the versions are chosen or changed, and not on every plan after.
func (c *cluster) advise() {
	versions := []string{"kubernetes_version", "install_image", "talos_version"}
	if !c.next.known(versions...) || !c.changed(versions...) {
		return
	}

	if options, err := storedOptions(c.next); err == nil {
		c.warnProblems(options.Advise(c.next.str("talos_version"), !c.config.isSet("kubernetes_version"), !c.config.isSet("install_image")))
	}
}

package talos

import (
	"context"
	"time"

	"github.com/hashicorp/go-cty/cty"

	"terraform-provider-talos/talos/internal/machineconfig"
)

func genConfigEphemeral() resourceType {
	fields := genConfigArguments().with(attributes{
		"with_secrets": secret(requiredString("Text of a `secrets.yaml` or of a control plane config to take the secrets from.")),
		"kubernetes_version": filledIn(optionalString("Kubernetes version. Set it: the default, " +
			machineconfig.DefaultKubernetesVersion + ", follows the provider's release.")),
		"install_image": filledIn(optionalString("Installer image. Set it: the default, `" +
			machineconfig.DefaultInstallImage + "`, follows the provider's release.")),
		"crt_ttl":      optionalString("Lifetime of the admin certificate, which is new at every opening. Defaults to `8760h`."),
		"talos_config": secret(outputString("Admin talosconfig. Its endpoint is the placeholder 127.0.0.1.")),
	})
	delete(fields, "node")
	delete(fields, "persist")

	outputs := genConfigOutputs()
	for _, name := range []string{"control_plane_config", "worker_config", "machine_ca", "machine_crt", "machine_key"} {
		fields[name] = outputs[name]
	}

	return resourceType{
		description: "Makes machine configs and an admin talosconfig from secrets that are kept elsewhere, as " +
			"`talosctl gen config --with-secrets` does, and stores nothing. Pass them on through `config_wo` and `talos_config_wo`.",
		attributes: fields,
		read:       openGenConfig,
	}
}

// openGenConfig plans a new talos_gen_config without nodes, so that both forms give the same bytes.
func openGenConfig(ctx context.Context, c *call) error {
	// The resource would make new secrets instead, and here it would do so at every run.
	if !c.config.isSet("with_secrets") {
		return problemf("with_secrets", "is empty; give the text of a secrets.yaml, such as `talosctl gen secrets` writes")
	}

	managed := genConfigResource()
	planned := &call{session: c.session, notes: &notes{}, config: object{}}

	for name, kind := range managed.sdk().CoreConfigSchema().ImpliedType().AttributeTypes() {
		if planned.config[name] = c.config[name]; c.config.isNull(name) {
			planned.config[name] = cty.NullVal(kind)
		}
	}

	err := managed.runPlan(ctx, planned)
	if err == nil {
		err = newCluster(planned).fillCredentials(time.Now())
	}

	c.next, c.warnings = planned.next, planned.warnings

	for _, name := range []string{"kubernetes_version", "install_image"} {
		if !c.config.isSet(name) {
			c.warn(problemf(name, "is unset, and an ephemeral resource has no state to keep its default in: "+
				"a new release of the provider would change your nodes; set it to %q", planned.next.str(name)))
		}
	}

	return err
}

package provider

import (
	"context"
	"time"

	"terraform-provider-talos/talos/internal/genconfig"
	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/sdkserver"
)

type ephemeralGenConfigModel struct {
	genconfig.Inputs
	genconfig.Outputs
}

func (s *session) genConfigEphemeral() sdkserver.DataSource[ephemeralGenConfigModel] {
	return sdkserver.DataSource[ephemeralGenConfigModel]{
		Description: "Makes machine configs and an admin talosconfig from secrets that are kept elsewhere, as " +
			"`talosctl gen config --with-secrets` does, and stores nothing. Pass them on through `config_wo` and `talos_config_wo`.",
		Schema: genConfigInputs().With(genConfigOutputs(), sdkserver.Schema{
			"with_secrets": secret(requiredString("Text or `@file` of a `secrets.yaml` or of a control plane config to take the secrets from.")),
			"kubernetes_version": filledIn(optionalString("Kubernetes version. Set it: the default, " +
				machineconfig.DefaultKubernetesVersion + ", follows the provider's release.")),
			"install_image": filledIn(optionalString("Installer image. Set it: the default, `" +
				machineconfig.DefaultInstallImage + "`, follows the provider's release.")),
			"rotate_ca":    rotateCABlock(requiredString(givenCAsDescription)),
			"crt_ttl":      optionalString("Lifetime of the admin certificate, which is new at every opening. Defaults to `8760h`."),
			"talos_config": secret(outputString("Admin talosconfig. Its endpoint is the placeholder 127.0.0.1.")),
		}),
		Read: s.openGenConfig,
	}
}

func (s *session) openGenConfig(_ context.Context, c *sdkserver.Call[ephemeralGenConfigModel]) error {
	opened, err := genconfig.Stateless(c.Next.Inputs, c.Config.Inputs, time.Now())
	c.Next = ephemeralGenConfigModel{opened.Inputs, opened.Outputs}
	c.Warn(opened.Warnings...)

	if err == nil && opened.Rotation != nil {
		s.enterPhase(c.Operation, opened.Rotation, false)
	}

	return err
}

package provider

import (
	"context"
	"fmt"

	"terraform-provider-talos/talos/internal/attr"
	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/plan"
	"terraform-provider-talos/talos/internal/problem"
	"terraform-provider-talos/talos/internal/roster"
	"terraform-provider-talos/talos/internal/sdkserver"
)

const noRotation = "Running nodes do not take new secrets, and cannot be managed without the old ones. A replacement is no CA rotation, " +
	"which is what the rotate_ca block of talos_gen_config does."

type genSecretsModel struct {
	ID           attr.String `attr:"id"`
	TalosVersion attr.String `attr:"talos_version"`
	Secrets      attr.String `attr:"secrets"`
}

type genSecretsCall = sdkserver.Call[genSecretsModel]

func (s *session) genSecretsResource() sdkserver.Resource[genSecretsModel] {
	return onRoster(s, sdkserver.Resource[genSecretsModel]{
		Description: "Makes a cluster's secrets, as `talosctl gen secrets` does, for `with_secrets`. No argument changes or replaces them.",
		Schema: sdkserver.Schema{
			"talos_version": filledIn(optionalString("Talos version to make the secrets for, which decides the types of keys. It is used only at create. " +
				"Defaults to `" + machineconfig.DefaultFormat.String() + "`.")),
			"secrets": secret(outputString("The secrets, as the text of a `secrets.yaml`.")),
		},
		Plan:        s.planGenSecrets,
		PlanDestroy: s.planDestroyGenSecrets,
		Create:      s.createGenSecrets,
		Read:        s.readGenSecrets,
		Import:      importGenSecrets,
		MovedFrom:   map[string]func([]byte) (genSecretsModel, error){"talos_machine_secrets": secretsFromOfficialState},
	})
}

func (s *session) planGenSecrets(ctx context.Context, c *genSecretsCall) error {
	if c.Creating() && !c.Config.TalosVersion.IsSet() {
		c.Next.TalosVersion.Set(machineconfig.DefaultFormat.String())
	}

	if _, err := machineconfig.ParseFormat(c.Config.TalosVersion.Value); err != nil {
		return problem.Blame("talos_version", err)
	}

	if c.Creating() {
		s.findKeyCopies(c.Operation)
	}

	return s.planIntent(ctx, c.Operation, plan.Intent{KeyPlan: roster.KeyPlan{Keys: keysIn(genSecretsName, c.Prior.Secrets, c.Next.Secrets)}})
}

func (s *session) readGenSecrets(_ context.Context, c *genSecretsCall) error {
	s.copies.remove(c.Prior.Secrets)
	s.coordinator.Roster.FoundKeys(keysIn(genSecretsName, c.Prior.Secrets, c.Next.Secrets))

	return nil
}

func (s *session) planDestroyGenSecrets(ctx context.Context, c *genSecretsCall) error {
	c.Warnf("talos_gen_secrets: the secrets are discarded\nIf the resource was only renamed, add a moved block.")

	return s.planIntent(ctx, c.Operation, plan.Intent{KeyPlan: roster.KeyPlan{Keys: keysIn(genSecretsName, c.Prior.Secrets, c.Next.Secrets), Destroys: true}})
}

func (s *session) createGenSecrets(ctx context.Context, c *genSecretsCall) error {
	format, err := machineconfig.ParseFormat(c.Next.TalosVersion.Value)
	if err != nil {
		return problem.Blame("talos_version", err)
	}

	secrets, err := machineconfig.NewSecrets(format)
	if err != nil {
		return err
	}

	c.Next.Secrets.Set(secrets.YAML())
	s.copyKeys(ctx, c.Operation, c.Next.Secrets.Value, true)()

	return nil
}

func importGenSecrets(_ context.Context, c *genSecretsCall, path string) error {
	content, err := readFile(path)
	if err != nil {
		return fmt.Errorf("the import ID must be the path of a secrets.yaml or a control plane config: %w", unreadable(err))
	}

	secrets, err := machineconfig.ParseSecrets(string(content))
	if err != nil {
		return problem.Blame(path, err)
	}

	c.Next.Secrets.Set(secrets.YAML())

	return nil
}

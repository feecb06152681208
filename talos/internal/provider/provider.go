// Package provider is the edge to Terraform: each type's schema, its typed model, and the steps that serve it.
package provider

import (
	"context"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-go/tfprotov5"
	"github.com/hashicorp/terraform-plugin-go/tfprotov5/tf5server"
	"github.com/hashicorp/terraform-plugin-log/tflog"

	"terraform-provider-talos/talos/internal/functions"
	"terraform-provider-talos/talos/internal/progress"
	"terraform-provider-talos/talos/internal/rollout"
	"terraform-provider-talos/talos/internal/sdkserver"
)

// Options are the settings of a provider process.
type Options struct {
	Version string
	// Pace is zero but in tests, whose simulated nodes are quick.
	Pace rollout.Pace
	// ClockShift lets tests move the time by which stored certificates are issued and renewed.
	ClockShift time.Duration
	// Run is the same for the provider processes of one command, and Folder is where that command runs.
	// Without them, a plan sees no other alias, and new secrets get no copy.
	Run, Folder string
	// Temp lets tests give each command a temporary folder of its own.
	Temp string
}

// StartedByCLI adds what a provider knows that the CLI has started as a process of its own.
func (o Options) StartedByCLI() Options {
	o.Run, o.Folder = strconv.Itoa(os.Getppid()), "."

	return o
}

// NewServer makes one instance of the provider.
func NewServer(options Options) (tfprotov5.ProviderServer, error) {
	return newSession(options).newServer(options)
}

func newSession(options Options) *session {
	return &session{clockShift: options.ClockShift, copies: keyCopies{folder: options.Folder, made: map[string]bool{}}}
}

func (s *session) newServer(options Options) (tfprotov5.ProviderServer, error) {
	return sdkserver.NewServer(sdkserver.Provider[providerModel]{
		Name: "talos", Version: options.Version, Schema: providerSchema(), StepContext: logProgress, Warnings: s.groupWarnings,
		Configure: func(op *sdkserver.Operation, config providerModel) error {
			op.Warn(emptyTalosconfig("talos_config", config.TalosConfig))

			return s.configure(config, options)
		},
		Resources: map[string]sdkserver.AnyResource{
			"talos_apply_config":  carryControlPlanes(s, s.applyConfigResource()),
			"talos_bootstrap":     s.bootstrapResource(),
			"talos_config_new":    s.configNewResource(),
			"talos_etcd_snapshot": s.etcdSnapshotResource(),
			"talos_gen_config":    carryControlPlanes(s, s.genConfigResource()),
			"talos_gen_secrets":   s.genSecretsResource(),
			"talos_health":        s.healthResource(),
			"talos_image":         s.imageResource(),
			"talos_reboot":        s.rebootResource(),
			"talos_upgrade":       s.upgradeResource(),
		},
		DataSources: map[string]sdkserver.AnyDataSource{
			"talos_get":                 s.getDataSource(),
			"talos_image_factory":       s.imageFactoryDataSource(),
			"talos_kubeconfig":          s.kubeconfigDataSource(),
			"talos_machineconfig_patch": machineconfigPatchDataSource(),
		},
		Functions: functions.All(),
		Ephemerals: map[string]sdkserver.AnyDataSource{
			"talos_config_new": configNewEphemeral(),
			"talos_gen_config": s.genConfigEphemeral(),
			"talos_kubeconfig": s.kubeconfigEphemeral(),
		},
	})
}

// Serve answers Terraform under the given source address until it hangs up.
func Serve(address string, options Options, serveOptions ...tf5server.ServeOpt) error {
	// The SDK would write a trace of every call, which the CLI reads only to drop it.
	if !slices.ContainsFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "TF_LOG") }) {
		_ = os.Setenv("TF_LOG_SDK", "off") // It fails only for a bad name.
	}

	s := newSession(options)
	defer s.copies.removeStored()

	server, err := s.newServer(options)
	if err != nil {
		return err
	}

	return tf5server.Serve(address, func() tfprotov5.ProviderServer { return server }, serveOptions...)
}

func logProgress(ctx context.Context) context.Context {
	return progress.With(ctx, func(message string) { tflog.Info(ctx, message) })
}

package talostest

import (
	"slices"

	"github.com/siderolabs/gen/xslices"
	"github.com/siderolabs/talos/pkg/machinery/config/types/block"
	"github.com/siderolabs/talos/pkg/machinery/config/types/runtime"
	"github.com/siderolabs/talos/pkg/machinery/config/types/v1alpha1"
	"github.com/siderolabs/talos/pkg/machinery/constants"
)

// AwaitsReboot reports whether the active config has settings that are not in effect, because Talos reads them only
// as it boots: environment variables, files, disks, etcd's settings, volume encryption, workload isolation, and the
// unloading of kernel modules.
func (n *Node) AwaitsReboot() bool {
	return read(n.network, func() bool {
		if n.boot == nil || n.boot.config == nil || !n.configured() {
			return false
		}

		booted := n.boot.config
		unloaded := slices.ContainsFunc(booted.kernelModules(), func(module digest) bool { return !slices.Contains(n.active.kernelModules(), module) })

		return unloaded || booted.digestBootSettings() != n.active.digestBootSettings()
	})
}

func (c *machineConfig) digestBootSettings() digest {
	raw := c.provider.RawV1Alpha1()
	node := raw.MachineConfig
	// A controller follows the CRI's customization.
	files := xslices.Filter(node.MachineFiles, func(file *v1alpha1.MachineFile) bool {
		return file.Path() != "/etc/"+constants.CRICustomizationConfigPart
	})
	parts := []any{
		node.MachineEnv, files, node.MachineDisks, node.MachineSystemDiskEncryption, //nolint:staticcheck // Nodes still read them.
		node.Features().DiskQuotaSupportEnabled(), c.textOf("SecurityProfileConfig"),
	}

	if c.controlPlane {
		parts = append(parts, raw.ClusterConfig.EtcdConfig)
	}

	for _, document := range c.provider.Documents() {
		switch typed := document.(type) {
		case *runtime.EnvironmentV1Alpha1:
			parts = append(parts, typed)
		case *block.VolumeConfigV1Alpha1:
			parts = append(parts, typed.EncryptionSpec, typed.MountSpec)
		}
	}

	return digestOf(parts...)
}

func (c *machineConfig) kernelModules() (modules []digest) {
	for _, module := range c.provider.Machine().Kernel().Modules() {
		modules = append(modules, digestOf(module.Name(), module.Parameters()))
	}

	for _, d := range c.documents {
		if d.Kind == "KernelModuleConfig" {
			modules = append(modules, digestOf(d.Name, d.Parameters))
		}
	}

	return modules
}

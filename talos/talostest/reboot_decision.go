package talostest

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/siderolabs/talos/pkg/machinery/config/configdiff"
	"github.com/siderolabs/talos/pkg/machinery/config/container"
)

// liveSince lists the v1alpha1 fields that change without a reboot, by the Talos minor version that allowed it.
var liveSince = map[uint64][]string{
	0: {
		"debug", "cluster", "machine.time", "machine.certSANs", "machine.install", "machine.network", "machine.sysfs",
		"machine.sysctls", "machine.logging", "machine.controlPlane", "machine.kubelet", "machine.kernel",
		"machine.registries", "machine.pods", "machine.seccompProfiles", "machine.features.kubernetesTalosAPIAccess",
	},
	3: {"machine.nodeLabels"},
	5: {"machine.features.kubePrism"},
	6: {"machine.nodeTaints"},
	7: {"machine.ca", "machine.acceptedCAs", "machine.features.hostDNS"},
	8: {"machine.nodeAnnotations"},
	9: {"machine.features.imageCache", "machine.features.nodeAddressSortAlgorithm"},
}

// canApplyImmediately returns why going from active to next needs a reboot, or nil.
func canApplyImmediately(r release, active, next *machineConfig) error {
	current, wanted := active.provider.RawV1Alpha1(), next.provider.RawV1Alpha1().DeepCopy()

	for minor, paths := range liveSince {
		if !r.since(minor) {
			continue
		}

		for _, path := range paths {
			copyField(reflect.ValueOf(wanted), reflect.ValueOf(current), strings.Split(path, "."))
		}
	}

	if reflect.DeepEqual(current, wanted) {
		return nil
	}

	diff, err := configdiff.DiffConfigs(container.NewV1Alpha1(current), container.NewV1Alpha1(wanted))
	if err != nil {
		return fmt.Errorf("error calculating diff: %w", err)
	}

	return fmt.Errorf("this config change can't be applied in immediate mode\ndiff:\n%s", diff)
}

// copyField copies the field at a path of YAML keys, if both sides have its parent.
func copyField(to, from reflect.Value, path []string) {
	if len(path) == 0 {
		to.Set(from)

		return
	}

	if to.IsNil() || from.IsNil() {
		return
	}

	fields := slices.Collect(to.Elem().Type().Fields())
	index := slices.IndexFunc(fields, func(field reflect.StructField) bool {
		key, _, _ := strings.Cut(field.Tag.Get("yaml"), ",")

		return key == path[0]
	})

	copyField(to.Elem().Field(index), from.Elem().Field(index), path[1:])
}

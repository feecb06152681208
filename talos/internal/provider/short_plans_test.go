package provider_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"terraform-provider-talos/talos/internal/acctest"
	"terraform-provider-talos/talos/talostest"
)

func TestOneCauseIsOneWarningThatNamesItsNodes(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		f := newFleet(t, s, asNodeBlocks, 3, 7).up()

		f.patches = []string{envPatch("second")}
		f.write()

		plan := f.Plan()
		t.Logf("the plan has %d lines", strings.Count(plan, "\n"))
		assert.LessOrEqual(t, strings.Count(plan, "\n"), 80, plan)
		assert.Equal(t, 1, strings.Count(plan, "Warning:"))
		assert.Contains(t, plan, "each of 10 nodes: will reboot to take this change")

		for _, m := range f.machines {
			assert.Contains(t, acctest.OneLine(plan), fmt.Sprintf("%s (%s)", m.Hostname(), m.Address()))
		}

		f.machines[9].Inject(talostest.NodeNotReady)
		f.patches, f.each = nil, imageArgument("factory.example.com/metal-installer/"+strings.Repeat("ab", 32)+":v1.13.10@sha256:"+strings.Repeat("cd", 32))

		_, warnings, _ := strings.Cut(f.plan(), "Warning:")
		assert.Contains(t, warnings, "each of 10 nodes: will reboot, to go from v1.13.9 to v1.13.10, with another schematic")
		assert.Contains(t, warnings, "each of 6 nodes: is held back")
		assert.NotRegexp(t, "[0-9a-f]{16}", warnings)
	})
}

func TestHiddenPathsReachNoPlanAndChangeNoNode(t *testing.T) {
	eachLayout(t, bothForms, func(t *testing.T, s *acctest.Stack, form layout) {
		f := newFleet(t, s, form, 1, 1)
		label := func(value string) {
			f.Write("shared.yaml", "machine: {nodeLabels: {tenant: "+leakMarker+value+"}, nodeAnnotations: {pin: '1234"+value+"'}}")
			f.Write("own.yaml", "machine: {sysctls: {kernel.domainname: "+leakMarker+value+"}}")
			f.patches, f.machines[1].patch = []string{`yamldecode(file("shared.yaml"))`}, `yamldecode(file("own.yaml"))`
		}

		label("1")
		f.up()

		label("2")
		plan := f.plan()
		assert.Contains(t, plan, leakMarker+"2")
		assert.NotContains(t, plan, `"12342"`, "an annotation is hidden by default")

		for _, paths := range []string{`["machine.nodeLabels", "machine.sysctls.kernel.*"]`, `["*"]`} {
			label("1")
			f.provider = "reveal_paths = [\"machine\"]\nhide_paths = " + paths
			f.write()
			f.PlanEmpty()

			label("2")
			plan = f.plan()
			assert.Contains(t, plan, "machine.nodeLabels.tenant")
			assert.NotContains(t, plan, leakMarker)
		}

		// Without the node's config, the old value cannot be made a digest.
		f.machines[1].PowerOff()
		f.machines[1].patch = ""
		f.patches = nil
		f.write()

		output, _ := f.Stack.Start("plan").Wait()
		assert.Contains(t, output, "machine.sysctls.kernel.domainname")
		assert.NotContains(t, output, leakMarker)
		f.assertUntouched()
	})
}

func warnsOf(output string, m machine, cause string) bool {
	return warnsOfAddress(output, regexp.QuoteMeta(m.Address()), cause)
}

// warnsOfAddress tells whether a warning names the address, alone or among others, with a cause that starts so. Both are patterns.
func warnsOfAddress(output, address, cause string) bool {
	pattern := fmt.Sprintf(`^ (node %[1]s: %[2]s|each of \d+ nodes: %[2]s.* Nodes: .*\b%[1]s\b)`, address, cause)

	return slices.ContainsFunc(strings.Split(output, "Warning:"), regexp.MustCompile(pattern).MatchString)
}

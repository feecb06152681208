package provider_test

import (
	"encoding/json"
	"fmt"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/acctest"
	"terraform-provider-talos/talos/talostest"
)

// These tests put another blank machine where state has an installed one.

const otherHardware = "a blank machine with other hardware"

// takeAddress gives the machine's address to a blank one, which the fleet then means.
func (f *fleet) takeAddress(m *machine, options talostest.NodeOptions) {
	m.Node = m.Replace(options)
	f.started = append(f.started, m.Node)
}

func TestAccidentAnotherBlankMachineGetsTheAddress(t *testing.T) {
	eachLayout(t, bothForms, func(t *testing.T, s *acctest.Stack, form layout) {
		f := newFleet(t, s, form, 1, 1).up()
		f.OnFreshRunners()

		// The same hardware is installed again, unless it has gone between the plan and the apply.
		worker := &f.machines[1]
		worker.Wipe()
		assert.NotEmpty(t, f.up().machines[1].Config())

		worker.Wipe()
		f.plan("-out=saved")
		f.takeAddress(worker, talostest.NodeOptions{UUID: worker.UUID()})

		output, err := s.Start("apply", "saved").Wait()
		require.Error(t, err)
		assert.Contains(t, acctest.OneLine(output), otherHardware)
		assert.Empty(t, worker.Config())

		f.provider = fmt.Sprintf("dead_nodes = [%q]", worker.Address())
		assert.Contains(t, f.plan(), "is installed, whatever its hardware")
		assert.NotEmpty(t, f.up().machines[1].Config())

		f.provider = ""
		f.takeAddress(worker, talostest.NodeOptions{})
		f.write()
		assert.Contains(t, acctest.OneLine(f.Apply()), otherHardware)

		// Nor does it stand in for the reset of the machine in state.
		all := f.machines
		f.machines = all[:1]
		assert.Contains(t, f.fails("apply"), otherHardware)
		assert.Empty(t, worker.Config())

		if f.machines = all; form == asForEach {
			assert.NotEmpty(t, f.up("-replace=" + f.instance(*worker)).machines[1].Config())
		}
	})
}

func TestAnyBlankContainerIsTakenForTheOneInState(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		container := talostest.NodeOptions{Platform: talostest.PlatformContainer}

		f := newFleet(t, s, asForEach, 1, 0)
		f.machines = append(f.machines, f.blank(workerRole, false, container))
		f.up().takeAddress(&f.machines[1], container)

		assert.NotContains(t, acctest.OneLine(f.Apply()), otherHardware)
		assert.NotEmpty(t, f.machines[1].Config())
	})
}

func TestStateWithoutHardwareLearnsItAtARefresh(t *testing.T) {
	eachLayout(t, bothForms, func(t *testing.T, s *acctest.Stack, form layout) {
		f := newFleet(t, s, form, 1, 0).up()

		state := regexp.MustCompile(`"private":\s*"[^"]*"`).ReplaceAllString(f.Read("terraform.tfstate"), `"private": ""`)
		require.True(t, json.Valid([]byte(state)))
		f.Write("terraform.tfstate", state)
		f.PlanEmpty()
		f.Apply()

		f.takeAddress(&f.machines[0], talostest.NodeOptions{})
		assert.Contains(t, acctest.OneLine(f.Apply()), otherHardware)
		assert.Empty(t, f.machines[0].Config())
	})
}

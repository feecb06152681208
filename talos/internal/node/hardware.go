package node

import (
	"context"
	"slices"
	"strings"
)

const hintOtherHardware = "it is left alone; if it takes the old one's place, list the node in the provider's dead_nodes, " +
	"or apply with -replace on its talos_apply_config"

var (
	systemInformation = resourceType{"hardware", "SystemInformations.hardware.talos.dev"}
	linkStatuses      = resourceType{"network", "LinkStatuses.net.talos.dev"}
)

// Hardware tells machines apart when they have no config, and so no node ID. It is stored in state.
type Hardware struct {
	UUID string   `json:"uuid,omitempty"`
	MACs []string `json:"macs,omitempty"` // the permanent ones
}

// IsZero holds for a machine that shows neither, such as a container.
func (h Hardware) IsZero() bool { return h.UUID == "" && len(h.MACs) == 0 }

// Fits reports whether a machine shows all that is known of this one. A UUID alone is not enough, since boards of one
// batch can share it. One MAC address is, since cards come and go.
func (h Hardware) Fits(seen Hardware) bool {
	sameCard := slices.ContainsFunc(h.MACs, func(mac string) bool { return slices.Contains(seen.MACs, mac) })

	return (h.UUID == "" || h.UUID == seen.UUID) && (len(h.MACs) == 0 || sameCard)
}

// String is for messages.
func (h Hardware) String() string {
	var parts []string
	if h.UUID != "" {
		parts = append(parts, "UUID "+h.UUID)
	}

	for _, mac := range h.MACs {
		parts = append(parts, "MAC "+mac)
	}

	if len(parts) == 0 {
		return "no UUID or MAC address"
	}

	return strings.Join(parts, ", ")
}

// Hardware works in maintenance mode. It leaves out what a release does not serve.
func (c *Client) Hardware(ctx context.Context) (hardware Hardware, err error) {
	system, err := getSpec[struct{ UUID string }](ctx, c, systemInformation, "systeminformation")
	if err != nil && !Is(err, NotFound, Unsupported, Maintenance) {
		return hardware, err
	}

	links, err := listSpecs[struct {
		Type, Kind string
		MAC        string `yaml:"permanentAddr"`
	}](ctx, c, linkStatuses)
	if err != nil && !Is(err, Unsupported, Maintenance) {
		return hardware, err
	}

	hardware.UUID = unlessZero(system.UUID)

	for _, link := range links {
		if mac := unlessZero(link.spec.MAC); mac != "" && link.spec.Type == "ether" && link.spec.Kind == "" {
			hardware.MACs = append(hardware.MACs, mac)
		}
	}

	slices.Sort(hardware.MACs)

	return hardware, nil
}

func unlessZero(id string) string {
	if strings.Trim(id, "0-:") == "" {
		return ""
	}

	return strings.ToLower(id)
}

// Expect gives an OtherHardware error unless the machine that was found fits the hardware.
func (u *Unconfigured) Expect(ctx context.Context, hardware Hardware) error {
	if hardware.IsZero() {
		return nil
	}

	c, err := u.Dial(nil)
	if err != nil {
		return err
	}
	defer c.Close()

	seen, err := c.Hardware(ctx)

	switch {
	case Is(err, WrongFingerprint, Refused):
		return c.fail(Busy, "changing its certificate", "")
	case err != nil || hardware.Fits(seen):
		return err
	case seen.Fits(hardware): // The API starts before the UUID is read.
		return c.fail(Busy, "blank, and showing only part of the hardware that is in state ("+hardware.String()+")", hintOtherHardware)
	default:
		return c.fail(OtherHardware,
			"answered by a blank machine with other hardware ("+seen.String()+") than the one in state ("+hardware.String()+")",
			hintOtherHardware)
	}
}

package observe

import (
	"context"
	"strings"

	"terraform-provider-talos/talos/internal/node"
)

// rebootMark begins a comment with a boot ID. A node gives its config back as it was sent, so any runner can read there
// what Talos does not show: that some of it waits for the next boot.
const rebootMark = "# terraform-provider-talos: a reboot is pending during boot "

// MarkPending gives the config with that comment.
func MarkPending(config, bootID string) string {
	return rebootMark + bootID + "\n" + Unmarked(config)
}

// Unmarked gives the config without it. A byte order mark may stand only at the start.
func Unmarked(config string) string {
	if strings.HasPrefix(config, rebootMark) {
		_, config, _ = strings.Cut(config, "\n")
	}
	return strings.TrimPrefix(config, "\ufeff")
}

// Pending is why a node is due for a reboot.
type Pending struct {
	Staged bool // it shows a staged config
	Marked bool // its config has the mark of this boot
}

// Reboot reports whether there is any reason.
func (p Pending) Reboot() bool { return p.Staged || p.Marked }

// ReadPending takes the configs that the node has just given.
func ReadPending(ctx context.Context, c *node.Client, configs node.Configs) (Pending, error) {
	pending := Pending{Staged: configs.Saved != "" && !SameMeaning(configs.Saved, configs.Active)}
	if !strings.HasPrefix(configs.Active, rebootMark) {
		return pending, nil
	}

	bootID, err := c.BootID(ctx)
	pending.Marked = strings.HasPrefix(configs.Active, rebootMark+bootID+"\n")
	return pending, err
}

// RebootPending asks the node whether some of its config waits for the next boot.
func RebootPending(ctx context.Context, c *node.Client) (bool, error) {
	configs, err := c.Configs(ctx)
	if err != nil {
		return false, err
	}

	pending, err := ReadPending(ctx, c, configs)
	return pending.Reboot(), err
}

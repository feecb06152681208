package talos

import (
	"context"
	"strings"

	"github.com/hashicorp/terraform-plugin-sdk/v2/helper/schema"
)

// importPrefix marks an ID that the refresh after an import has yet to resolve. The work is done
// there because an importer cannot warn.
const importPrefix = "import:"

func markImported(_ context.Context, data *schema.ResourceData, _ any) ([]*schema.ResourceData, error) {
	data.SetId(importPrefix + data.Id())

	return []*schema.ResourceData{data}, nil
}

func (r resourceType) refresh(ctx context.Context, c *call) error {
	if id, imported := strings.CutPrefix(c.prior.str("id"), importPrefix); imported {
		for name, attribute := range r.attributes {
			if attribute.Default != nil {
				c.next[name] = defaultOf(attribute)
			}
		}

		c.next.setStr("id", newID())

		return r.adopt(ctx, c, id)
	}

	if r.read == nil {
		return nil
	}

	return r.read(ctx, c)
}

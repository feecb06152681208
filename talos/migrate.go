package talos

import (
	"context"
	"encoding/json"
	"maps"

	"github.com/hashicorp/go-cty/cty"
	ctyjson "github.com/hashicorp/go-cty/cty/json"
	"github.com/hashicorp/terraform-plugin-sdk/v2/helper/schema"
)

// upgrader lets an upgrade work on typed values.
func upgrader(version int, stored cty.Type, upgrade func(object)) schema.StateUpgrader {
	return schema.StateUpgrader{
		Version: version, Type: stored,
		Upgrade: func(_ context.Context, raw map[string]any, _ any) (map[string]any, error) {
			state, err := decodeRawState(raw, stored)
			if err != nil {
				return nil, err
			}

			upgrade(state)

			return encodeRawState(state)
		},
	}
}

func decodeRawState(raw map[string]any, stored cty.Type) (object, error) {
	maps.DeleteFunc(raw, func(name string, _ any) bool { return !stored.HasAttribute(name) })

	encoded, err := json.Marshal(raw)
	if err != nil {
		return nil, err
	}

	value, err := ctyjson.Unmarshal(encoded, stored)

	return objectOf(value), err
}

func encodeRawState(state object) (map[string]any, error) {
	encoded, err := json.Marshal(ctyjson.SimpleJSONValue{Value: cty.ObjectVal(state)})
	if err != nil {
		return nil, err
	}

	var raw map[string]any

	err = json.Unmarshal(encoded, &raw)

	return raw, err
}

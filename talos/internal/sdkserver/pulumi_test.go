package sdkserver_test

import (
	"context"
	"testing"
	"time"

	"github.com/hashicorp/go-cty/cty"
	"github.com/hashicorp/go-cty/cty/msgpack"
	"github.com/hashicorp/terraform-plugin-go/tfprotov5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/sdkserver"
)

func TestOnlyPulumiGetsTimeoutsWithoutANull(t *testing.T) {
	withUpdate := func(update cty.Value) cty.Value {
		return cty.ObjectVal(map[string]cty.Value{"create": cty.StringVal("5m"), "update": update})
	}

	written := withUpdate(cty.NullVal(cty.String))

	for client, want := range map[string]cty.Value{"1.11.5": written, "pulumi-terraform-bridge": withUpdate(cty.StringVal(""))} {
		var limits []time.Duration

		record := func(_ context.Context, c *sdkserver.Call[thing]) error {
			limits = append(limits, c.Timeout())

			return nil
		}

		server := serveResource(t, sdkserver.Resource[thing]{
			Timeouts: sdkserver.Timeouts{Create: true, Update: true, Default: time.Hour}, Create: record, Update: record,
		})
		_, err := server.ConfigureProvider(t.Context(), &tfprotov5.ConfigureProviderRequest{Config: pack(t, cty.EmptyObjectVal), TerraformVersion: client})
		require.NoError(t, err)

		arguments := unpack(t, configOf(t, nil)).AsValueMap()
		arguments["timeouts"] = written
		shape := cty.ObjectVal(arguments).Type()
		state := pack(t, cty.NullVal(shape))

		for _, name := range []string{"created", "updated"} {
			arguments["name"] = cty.StringVal(name)
			applied := apply(t, server, state, pack(t, cty.ObjectVal(arguments)), nil)
			require.Empty(t, applied.Diagnostics)

			state = applied.NewState
			stored, err := msgpack.Unmarshal(state.MsgPack, shape)
			require.NoError(t, err)
			assert.Equal(t, want, stored.GetAttr("timeouts"), "%s by %s", name, client)
		}

		assert.Equal(t, []time.Duration{5 * time.Minute, time.Hour}, limits, client)
	}
}

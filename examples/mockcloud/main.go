// Command mockcloud stands in for the DigitalOcean and OpenStack providers in the examples' tests.
// It serves the one whose name it is installed under.
//
// It keeps a provider's schema, validation and plan logic, and sends each create and delete to the
// test's cloud at MOCK_CLOUD_URL. The mock_provider block of tofu test cannot do this job: it gives
// every instance of a resource the same address, and never plans a replacement.
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	ctyjson "github.com/hashicorp/go-cty/cty/json"
	"github.com/hashicorp/terraform-plugin-sdk/v2/diag"
	"github.com/hashicorp/terraform-plugin-sdk/v2/helper/schema"
	"github.com/hashicorp/terraform-plugin-sdk/v2/plugin"
	"github.com/terraform-provider-openstack/terraform-provider-openstack/v3/openstack"
)

func main() {
	provider := digitalOcean()
	if strings.Contains(filepath.Base(os.Args[0]), "openstack") {
		provider = openstack.Provider()
	}

	plugin.Serve(&plugin.ServeOpts{ProviderFunc: func() *schema.Provider { return mock(provider) }})
}

// mock copies what describes a provider and none of what acts, so nothing can reach a real cloud.
func mock(original *schema.Provider) *schema.Provider {
	mocked := &schema.Provider{
		Schema:         original.Schema,
		ResourcesMap:   map[string]*schema.Resource{},
		DataSourcesMap: map[string]*schema.Resource{},
	}

	for kind, resource := range original.ResourcesMap {
		mocked.ResourcesMap[kind] = &schema.Resource{
			Schema: resource.Schema, Timeouts: resource.Timeouts, CustomizeDiff: resource.CustomizeDiff,
			CreateContext: create(kind, resource), ReadContext: schema.NoopContext, DeleteContext: remove,
		}

		if updatable(resource) {
			mocked.ResourcesMap[kind].UpdateContext = schema.NoopContext
		}
	}

	for kind, source := range original.DataSourcesMap {
		mocked.DataSourcesMap[kind] = &schema.Resource{Schema: source.Schema, ReadContext: create(kind, source)}
	}

	return mocked
}

func updatable(resource *schema.Resource) bool {
	for _, attribute := range resource.Schema {
		if !attribute.ForceNew && (attribute.Optional || attribute.Required) {
			return true
		}
	}

	return false
}

func create(kind string, resource *schema.Resource) func(context.Context, *schema.ResourceData, any) diag.Diagnostics {
	return func(ctx context.Context, data *schema.ResourceData, _ any) diag.Diagnostics {
		config := data.GetRawConfig()

		arguments, err := ctyjson.Marshal(config, config.Type())
		if err != nil {
			return diag.FromErr(err)
		}

		answer, err := call(ctx, http.MethodPost, kind, arguments)
		if err != nil {
			return diag.FromErr(err)
		}

		var chosen map[string]any
		if err := json.Unmarshal(answer, &chosen); err != nil {
			return diag.FromErr(err)
		}

		data.SetId(fmt.Sprint(chosen["id"]))

		// A computed attribute that is left unset would be planned again and again.
		for name, attribute := range resource.Schema {
			if value, ok := chosen[name]; ok {
				err = errors.Join(err, data.Set(name, value))
			} else if attribute.Computed {
				err = errors.Join(err, data.Set(name, data.Get(name)))
			}
		}

		return diag.FromErr(err)
	}
}

func remove(ctx context.Context, data *schema.ResourceData, _ any) diag.Diagnostics {
	_, err := call(ctx, http.MethodDelete, data.Id(), nil)

	return diag.FromErr(err)
}

func call(ctx context.Context, method, path string, body []byte) ([]byte, error) {
	cloud := os.Getenv("MOCK_CLOUD_URL")
	if cloud == "" {
		return nil, errors.New("MOCK_CLOUD_URL is not set: run make test-examples")
	}

	request, err := http.NewRequestWithContext(ctx, method, cloud+"/"+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}

	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()

	answer, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = errors.New(string(answer))
	}

	return answer, err
}

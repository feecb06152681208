package acctest

import (
	"encoding/json"

	"github.com/stretchr/testify/require"
)

type stateFile struct {
	Outputs   map[string]struct{ Value json.RawMessage }
	Resources []struct {
		Module, Mode, Type, Name string
		Instances                []struct {
			IndexKey   json.RawMessage `json:"index_key"`
			Status     string
			Attributes map[string]json.RawMessage
		}
	}
}

func (s *Stack) state() stateFile {
	s.t.Helper()

	var state stateFile
	require.NoError(s.t, json.Unmarshal([]byte(s.Read("terraform.tfstate")), &state))

	return state
}

// instances maps addresses, such as module.a.talos_apply_config.b["c"], to attributes. Nothing
// of this provider may ever be tainted.
func (s *Stack) instances() map[string]map[string]json.RawMessage {
	s.t.Helper()

	instances := map[string]map[string]json.RawMessage{}

	for _, resource := range s.state().Resources {
		address := resource.Type + "." + resource.Name
		if resource.Mode == "data" {
			address = "data." + address
		}

		if resource.Module != "" {
			address = resource.Module + "." + address
		}

		for _, instance := range resource.Instances {
			require.Empty(s.t, instance.Status, address)

			if instance.IndexKey == nil {
				instances[address] = instance.Attributes
			} else {
				instances[address+"["+string(instance.IndexKey)+"]"] = instance.Attributes
			}
		}
	}

	return instances
}

// Has reports whether state holds a resource instance.
func (s *Stack) Has(address string) bool {
	s.t.Helper()

	return s.instances()[address] != nil
}

// Attr gives an attribute from state: a string as it is, null as "", and the rest as JSON.
func (s *Stack) Attr(address, name string) string {
	s.t.Helper()

	value, ok := s.instances()[address][name]
	require.True(s.t, ok, "state has no %s.%s", address, name)

	return plain(value)
}

// MapAttr gives a map attribute from state.
func (s *Stack) MapAttr(address, name string) map[string]string {
	s.t.Helper()

	var values map[string]string
	require.NoError(s.t, json.Unmarshal([]byte(s.Attr(address, name)), &values))

	return values
}

// Output gives a root output from state, in the form of Attr.
func (s *Stack) Output(name string) string {
	s.t.Helper()

	output, ok := s.state().Outputs[name]
	require.True(s.t, ok, "state has no output %s", name)

	return plain(output.Value)
}

func plain(value json.RawMessage) string {
	var text string
	if json.Unmarshal(value, &text) == nil {
		return text
	}

	return string(value)
}

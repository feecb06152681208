package provider_test

import (
	"testing"

	"terraform-provider-talos/talos/internal/acctest"
)

func TestMain(m *testing.M) { acctest.QuickMain(m) }

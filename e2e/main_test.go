package e2e

import (
	"testing"

	"github.com/drover-io/drover/e2e/framework"
)

func TestMain(m *testing.M) { framework.Main(m) }

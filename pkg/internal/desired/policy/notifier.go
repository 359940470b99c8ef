package policy

import (
	"strings"

	"github.com/drover-io/drover/pkg/internal/base/fault"
)

// Notifier says whether messages may be sent to an address. Its error continues a sentence
// about the address, and has neither that nor the patterns, which may spell it out.
func (r Rules) Notifier(address string) error {
	if r.receivers.check("", address) == nil {
		return nil
	}
	hint := "it must match one of notifier.allowedURLPatterns there"
	if r.receivers.broken != nil {
		hint += ", of which one is not a valid regular expression"
	}
	return fault.Permanent("is not allowed by %s: %s", strings.Join(r.receivers.from, ", "), hint)
}

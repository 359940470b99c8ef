package source

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/drover-io/drover/pkg/internal/desired"
)

// helmOpAccess returns the access with which a HelmOp's version ranges are looked up.
func helmOpAccess(in desired.HelmOpInputs) (Access, error) {
	if in.LoginErr != nil {
		return Access{}, in.LoginErr
	}
	access, err := AccessFromSecret(in.Login)
	if err != nil {
		return Access{}, fmt.Errorf("helmSecretName %s/%s: %w", in.Op.Namespace, in.Op.Spec.HelmSecretName, err)
	}
	access.InsecureSkipTLSVerify = in.Op.Spec.InsecureSkipTLSVerify
	return access, nil
}

// ResolveRanges asks for the version of each of a HelmOp's ranges that versions lacks, and adds it under its
// desired.PinKey. An index may date from since or later. It goes on after a failure, and returns the first.
func (c *Charts) ResolveRanges(ctx context.Context, in desired.HelmOpInputs, since time.Time, versions map[string]string) error {
	access, first := helmOpAccess(in)
	if first != nil {
		return first
	}
	for _, use := range in.Ranges {
		if versions[desired.PinKey(use)] != "" {
			continue
		}
		ref := Ref(use)
		access.Addresses = ChartRule(in.Rules.ChartRepoPatterns(), ref)
		version, err := c.Resolve(ctx, ref, access, time.Since(since))
		if err != nil {
			first = cmp.Or(first, fmt.Errorf("finding the version of %s: %w", ref, err))
			continue
		}
		versions[desired.PinKey(use)] = version
	}
	return first
}

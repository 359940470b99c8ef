// Package readiness checks and evaluates the rules of readiness that users write in CEL.
package readiness

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/lru"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/base/isolate"
)

// The limits of one list of rules, and of each expression.
const (
	MaxRules  = 100
	MaxLength = 4096
	// MaxCost is in CEL's units, of which a step takes about one. It is Kubernetes' limit for a validation rule.
	MaxCost = 1_000_000
)

func CheckLimits(rules []fleet.ReadinessRule) error {
	if len(rules) > MaxRules {
		return fmt.Errorf("there are %d rules, and the limit is %d", len(rules), MaxRules)
	}
	return nil
}

// compiled holds the outcome of compiling each rule, since many releases and clusters share one.
var compiled = lru.New(1024)

// Check returns what is wrong with a rule whatever it is asked about.
func Check(rule fleet.ReadinessRule) error {
	version, err := schema.ParseGroupVersion(rule.APIVersion)
	switch {
	case err != nil || version.Version == "":
		return fmt.Errorf("apiVersion %.100q is not one such as v1 or cert-manager.io/v1", rule.APIVersion)
	case rule.Kind == "":
		return errors.New("kind is missing")
	case rule.Ready == "":
		return errors.New("ready is missing: write an expression such as self.status.phase == 'Running'")
	case max(len(rule.Ready), len(rule.Failed)) > MaxLength:
		return fmt.Errorf("an expression is longer than the limit of %d bytes", MaxLength)
	}
	outcome, known := compiled.Get(rule)
	if !known {
		_, err := compiling.Call(context.Background(), expressionsOf(rule), struct{}{}, nil)
		switch {
		case err != nil && !fault.IsPermanent(err):
			// That is not the rule's fault. If it has one, Evaluate reports it.
			return nil
		case isolate.IsStopped(err):
			return err
		}
		outcome = err
		compiled.Add(rule, outcome)
	}
	err, _ = outcome.(error)
	return err
}

func expressionsOf(rule fleet.ReadinessRule) *expressions {
	return &expressions{Ready: rule.Ready, Failed: rule.Failed}
}

// RuleFor returns the rule for a kind: the one for its very version, or else one for another version in its group.
func RuleFor(rules []fleet.ReadinessRule, kind schema.GroupVersionKind) (found fleet.ReadinessRule, exists bool) {
	for _, rule := range slices.Backward(rules) {
		switch ruled := schema.FromAPIVersionAndKind(rule.APIVersion, rule.Kind); {
		case ruled == kind:
			return rule, true
		case ruled.GroupKind() == kind.GroupKind() && !exists:
			found, exists = rule, true
		}
	}
	return found, exists
}

// Verdict is what a rule says of an object.
type Verdict struct {
	Ready bool
	// Failed is also set if the rule is at fault, as when it passes the cost limit.
	Failed bool
	// Message says why the object is not ready. It may quote the object, unless that is a Secret.
	Message string
}

// Evaluate asks a rule about an object. An error means that it has to be asked again.
func Evaluate(ctx context.Context, rule fleet.ReadinessRule, obj *unstructured.Unstructured) (Verdict, error) {
	verdict, err := evaluating.Call(ctx, expressionsOf(rule), obj.Object, nil)
	if fault.IsPermanent(err) {
		return Verdict{Failed: true, Message: "its readiness rule cannot be used: " + err.Error()}, nil
	}
	return verdict, err
}

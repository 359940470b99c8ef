package deployer

import (
	"encoding/json"
	"errors"
	"reflect"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/redact"
	"github.com/drover-io/drover/pkg/internal/deployer/copies"
	"github.com/drover-io/drover/pkg/internal/release/monitor"
)

const generatedName = "login-2456789bcd"

// maskedStatus returns the status of a deployment with decrypted files, in which message is all that has gone wrong.
func maskedStatus(stored fleet.BundleDeploymentStatus, message string) fleet.BundleDeploymentStatus {
	key := fleet.ResourceKey{Kind: "Secret", Name: generatedName}
	r := newReport(&fleet.BundleDeployment{Status: stored}, &deploymentState{hideNameHashes: true})
	r.setDeployed(errors.Join(errors.New(message), copies.WriteFailure(errors.New(message))))
	r.setObjects(monitor.Report{
		Resources: []fleet.BundleDeploymentResource{{ResourceKey: key}},
		Modified:  []fleet.ModifiedStatus{{ResourceKey: key, Patch: message}},
		NotReady:  []fleet.NonReadyStatus{{ResourceKey: key, Summary: fleet.ObjectSummary{Message: []string{message}}}},
	}, nil)
	return *r.summarize(nil)
}

func TestAStatusShowsNoPartOfANameHash(t *testing.T) {
	// The padding moves the place at which the long message is clipped through a whole name.
	for padding := range len(generatedName) + 1 {
		message := strings.Repeat(" ", padding) + strings.Repeat(generatedName+" ", 500)
		encoded, err := json.Marshal(maskedStatus(fleet.BundleDeploymentStatus{}, message))
		if text := string(encoded); err != nil || strings.Contains(text, "-245") || strings.Contains(text, "bcd") {
			t.Fatalf("with a padding of %d, the status has a part of the hash (%v): %s", padding, err, text)
		}
	}
}

func TestAMaskedStatusIsNotWrittenAgain(t *testing.T) {
	stored := maskedStatus(fleet.BundleDeploymentStatus{}, generatedName)
	for i := range stored.Conditions {
		stored.Conditions[i].LastUpdateTime = "2020-01-01T00:00:00Z"
	}
	if next := maskedStatus(stored, generatedName); !reflect.DeepEqual(next, stored) {
		t.Errorf("the same failure has changed the status from\n%+v\nto\n%+v", stored, next)
	}
}

func TestWhatHelmWaitsForIsMasked(t *testing.T) {
	waiting := withWait(&fleet.BundleDeployment{}, &deploymentState{hideNameHashes: true}, "Secret "+generatedName)
	if got := waiting.Status.Conditions[0].Message; got != "Secret login-"+redact.Mask {
		t.Errorf("the condition says %q", got)
	}
}

// emptyInbox is one at which no Secret has arrived.
type emptyInbox struct{ Inbox }

func (emptyInbox) Secret(string) *corev1.Secret { return nil }

func TestTheMaskEndsWithTheReturnToAKnownRevision(t *testing.T) {
	const plain, withSecretFiles = "files:v1:first", "files:v1:second:v1-files:digest:"
	state := &deploymentState{}
	for _, id := range []string{plain, withSecretFiles, plain} {
		state.noteDecrypted(emptyInbox{}, &fleet.BundleDeployment{Spec: fleet.BundleDeploymentSpec{DeploymentID: id}})
		if got := state.masked(generatedName); (got == generatedName) != (id == plain) {
			t.Errorf("at revision %s, the name is shown as %q", id, got)
		}
	}
}

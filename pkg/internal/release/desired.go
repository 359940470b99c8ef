package release

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"helm.sh/helm/v3/pkg/chart"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/base/redact"
	"github.com/drover-io/drover/pkg/internal/desired/values"
)

// DefaultTimeout bounds hooks and waits where no timeout is given.
const DefaultTimeout = 5 * time.Minute

// FailurePolicy says what follows a failed install or upgrade.
type FailurePolicy int

// The policies. Under each, a retry reuses the failed revision's number.
const (
	// AwaitChange retries transient failures, and otherwise waits for a changed input.
	AwaitChange FailurePolicy = iota
	// Retry retries every failure.
	Retry
	// Reinstall is Retry, but first uninstalls a release that never deployed.
	Reinstall
	// Abort touches nothing until someone has repaired the release.
	Abort
)

// Unmanaged describes a release that no Drover installed.
type Unmanaged struct {
	Chart *chart.Metadata
	// Labels are those of its latest record.
	Labels map[string]string
}

// Adoption says whether an Unmanaged release is taken over.
type Adoption int

// The answers. One with the same chart and values gets no new revision.
const (
	AdoptNever Adoption = iota
	AdoptIfSame
	AdoptAlways
)

// Desired is a release as it should be.
type Desired struct {
	Ref
	Inputs
	Options

	// Load returns a private copy of the chart. It is called only when there is something to do, and maybe several
	// times.
	Load func(context.Context) (Chart, error)
	// LoadDeployed, if set, is used in place of Load to verify a record that names this chart. Nothing is deployed from
	// it.
	LoadDeployed func(context.Context, *chart.Metadata) (Chart, error)
	// Complete returns the declaration with its chart and values, for a removal that has to verify a record's delete
	// hooks.
	Complete func() (Desired, error)
	// Deployed is the release that the owner's status names, if any. Like Ref, it is known to be declared.
	Deployed Ref
	// TypedValues says that the numbers in Values have their final types. Otherwise they get those of a values file.
	TypedValues bool
	// Tracked, if set, stands for Values in the digest, so that it alone decides when they call for an upgrade.
	Tracked map[string]any
	// Secrets are the values that came from Secrets. They are masked in every error.
	Secrets redact.Values
	// Decrypted says that some of the chart's own files or defaults were encrypted at their source.
	Decrypted bool
	// Lookups holds a digest of each object whose change should upgrade the release if the chart looks it up. LookupKey
	// makes the keys.
	Lookups map[string]string
	// ChartAnnotations are added to the chart's metadata in the record.
	ChartAnnotations map[string]string
	// MaxHistory is how many revisions are kept. Zero keeps all.
	MaxHistory int

	// Adopt decides about a release of this name that no Drover installed. Without it, only TakeOwnership adopts.
	Adopt func(Unmanaged) Adoption
	// Succeeds lists other owners of the same scope whose releases and objects may be taken over.
	Succeeds []Owner
	// Copies, if set, lets objects change hands between the owner's copies and the chart.
	Copies Copies
	// AmendWorkload, if set, may add to a workload that is about to be written. live is nil if there is none.
	// What it adds is in no record, and is no drift. It is called for several workloads at once.
	AmendWorkload func(want, live *unstructured.Unstructured)
	// BeforeInstall runs when there is no release yet, to provide its namespace.
	BeforeInstall func(context.Context) error
	// FewerPatches, if set, is asked before the running revision is replaced by one with fewer patches. An error
	// keeps it.
	FewerPatches func(context.Context) error
	// Obsolete is asked while Helm waits for readiness or for a hook. If it says true, the wait ends as a failure.
	Obsolete func() bool
	// Waiting is told what Helm waits for, once a wait has lasted a few seconds and whenever that changes.
	// Calls are serial, and end before Ensure or Remove returns.
	Waiting func(message string)
	// Removal says how the release is removed if its owner vanishes. It is kept in the record.
	Removal Removal

	// verifyOnly keeps a release that is not in sync as it is.
	verifyOnly bool
	// testNow says that the objects are ready for the tests.
	testNow bool
}

// helmValues returns a copy of the values for Helm, which changes them.
func (d *Desired) helmValues() map[string]any {
	if d.TypedValues {
		return values.Copy(d.Values)
	}
	return values.ForHelm(d.Values)
}

func (d *Desired) isObsolete() bool { return d.Obsolete != nil && d.Obsolete() }

// digests identifies what is desired, in the terms that a stamp records.
type digests struct {
	inputs, options string
	// lookups returns the digest of the objects that a chart looked up at the given paths.
	lookups func(paths []string) string
	// key changes with any of those, and with the release's name. A back-off holds for one key.
	key     string
	timeout time.Duration
}

func (d *Desired) digests() (digests, error) {
	inputs := d.Inputs
	if d.Tracked != nil {
		inputs.Values = d.Tracked
	}
	digest, err := inputs.digest()
	want := digests{inputs: digest, options: d.Options.digest(), lookups: d.lookupDigest, timeout: d.timeout()}
	want.key = d.String() + want.inputs + want.options + d.lookupDigest([]string{anyPath})
	return want, err
}

// Chart is what gets rendered.
type Chart struct {
	*chart.Chart
	// PostRender, if set, rewrites the rendered manifests.
	PostRender func([]byte) ([]byte, error)
	// PostRenderHooks passes the hooks through PostRender too, and takes the hooks from its output.
	PostRenderHooks bool
	// Kustomization names the file that PostRender builds, if any, for a failure whose own text is withheld.
	Kustomization string
}

// Inputs decide what is rendered. A release is in sync while their digest matches its record's.
//
// The digest is of this struct's JSON: a new field must be omitted while it is empty, or an upgrade of Drover would
// upgrade every release.
type Inputs struct {
	// ChartID stands for the chart and its PostRender, without credentials.
	ChartID string `json:"chart"`
	// Values are final, with exact integers.
	Values map[string]any `json:"values,omitempty"`
	// Nonce forces an upgrade by changing.
	Nonce string `json:"nonce,omitempty"`
	// ForceNamespace puts every object in the release's namespace, and refuses cluster-scoped ones.
	ForceNamespace bool `json:"forceNamespace,omitempty"`
	// ObjectLabels and ObjectAnnotations are put on every object.
	ObjectLabels      map[string]string `json:"labels,omitempty"`
	ObjectAnnotations map[string]string `json:"annotations,omitempty"`
	// AnnotateCRDs gives templated CRDs Helm's keep policy, so that the Helm CLI spares them too.
	AnnotateCRDs bool `json:"annotateCRDs,omitempty"`
	EnableDNS    bool `json:"dns,omitempty"`
	// Patches change the manifest and the hooks, after PostRender.
	Patches []fleet.Patch `json:"patches,omitempty"`
}

func (i Inputs) digest() (string, error) {
	data, err := json.Marshal(i)
	if err != nil {
		return "", fault.Permanent("the values cannot be stored as JSON, as with .inf or .nan: quote such a value")
	}
	return "v1:" + naming.Hash(string(data)), nil
}

// Options say how Helm runs. Changing one retries a failure, and leaves a release that is in sync alone.
type Options struct {
	// User is impersonated for everything that is done. Empty means Drover itself.
	User string
	// Timeout bounds each hook, and the wait.
	Timeout           time.Duration
	Wait, WaitForJobs bool
	Atomic            bool
	// Force replaces objects instead of patching them, and implies Recreate for Kubernetes' own kinds.
	Force bool
	// Recreate allows recreating workloads, Services and custom resources whose immutable fields change.
	Recreate             bool
	TakeOwnership        bool
	SkipSchemaValidation bool
	OnFailure            FailurePolicy
	// CRDs says what becomes of the chart's crds directories.
	CRDs CRDPolicy
	// Readiness replaces Helm's rules for some kinds while it waits.
	Readiness []fleet.ReadinessRule
	// Test asks for the chart's test hooks to be run once for each revision. See Handle.Test.
	Test bool
	// Retry has no effect but that of changing.
	Retry string
}

// digest is stored in records. A new option must add nothing to it while it has its zero value,
// or an upgrade of Drover would try every failed release again.
func (o Options) digest() string {
	text := fmt.Sprintf("{User:%s Timeout:%s Wait:%t WaitForJobs:%t Atomic:%t Force:%t Recreate:%t TakeOwnership:%t "+
		"SkipSchemaValidation:%t OnFailure:%d}",
		o.User, o.Timeout, o.Wait, o.WaitForJobs, o.Atomic, o.Force, o.Recreate,
		o.TakeOwnership, o.SkipSchemaValidation, o.OnFailure)
	if o.CRDs != "" {
		text += " CRDs:" + string(o.CRDs)
	}
	if o.Retry != "" {
		text += " Retry:" + o.Retry
	}
	if len(o.Readiness) > 0 || o.Test {
		text += fmt.Sprintf(" Readiness:%q Test:%t", o.Readiness, o.Test)
	}
	return naming.Hash(text)
}

func (o Options) timeout() time.Duration {
	if o.Timeout > 0 {
		return o.Timeout
	}
	return DefaultTimeout
}

type Removal struct {
	// Keep leaves the objects, and deletes only Helm's records.
	Keep bool `json:"keep,omitempty"`
	// DeleteCRDs also deletes the release's CRDs, when it is uninstalled and when an upgrade drops one.
	DeleteCRDs bool `json:"deleteCRDs,omitempty"`
	// Wait waits until the objects are gone.
	Wait bool `json:"wait,omitempty"`
	// User is impersonated. Ensure fills it in from the options.
	User string `json:"user,omitempty"`
	// Timeout bounds each delete hook, and the wait. Zero is the default.
	Timeout time.Duration `json:"timeout,omitempty"`
}

func (r Removal) options() Options { return Options{User: r.User, Timeout: r.Timeout} }

// LookupKey returns the key of a core object in Desired.Lookups. The resource is a plural, such as "secrets".
func LookupKey(resource, namespace, name string) string {
	return "namespaces/" + namespace + "/" + resource + "/" + name
}

// CRDPolicy says what becomes of a chart's crds directories. The zero value creates and upgrades what they hold.
type CRDPolicy string

// The policies besides the default.
const (
	// CreateCRDs is Helm's rule: what exists is never changed.
	CreateCRDs CRDPolicy = "create"
	// SkipCRDs leaves the directories out.
	SkipCRDs CRDPolicy = "skip"
)

// CRDPolicyOf returns the policy that an object's annotations ask for, which may be invalid.
func CRDPolicyOf(annotations map[string]string) CRDPolicy {
	return CRDPolicy(annotations[fleet.AnnotationCRDs])
}

// Check refuses an unknown policy. Taking a misspelt one for the default would write what the user meant to protect.
func (p CRDPolicy) Check() error {
	if p != "" && p != CreateCRDs && p != SkipCRDs {
		return fault.Permanent("the annotation %s is %q: set it to %q or %q, or remove it",
			fleet.AnnotationCRDs, p, CreateCRDs, SkipCRDs)
	}
	return nil
}

// Copies lets a Secret or ConfigMap pass, in one upgrade, from the owner's copies to the chart or the other way.
type Copies interface {
	// Yields reports whether the chart may take over a live copy.
	// The copy is then replaced whole, which takes it out of its apply set.
	Yields(live metav1.Object, kind string) bool
	// Rendered is called with the manifest's objects once they have passed the check of ownership, and
	// before any hook runs. The owner takes over, as copies, objects that only the running revision has.
	Rendered(manifest []Object) error
}

// IsHelmMark reports whether a label or annotation is one by which Helm knows a release's objects.
// It suits maps.DeleteFunc.
func IsHelmMark(key, value string) bool {
	return key == annotationReleaseName || key == annotationReleaseNamespace ||
		key == LabelManagedBy && value == "Helm"
}

// Result describes the revision that runs. It is filled in after a failure too, if one runs.
type Result struct {
	Ref
	// Revision is zero if nothing is deployed.
	Revision     int
	ChartVersion string
	// Objects are those of the manifest, without hooks.
	Objects []Object
	// LooksUp reports that the manifest may hold what the chart read from the cluster.
	LooksUp bool
	// Unverified reports that the revision's record has no valid signature, so that its drift is not corrected.
	Unverified bool
	// UnmatchedPatches has a sentence for each patch that matched nothing in the revision.
	UnmatchedPatches []string
	// Left lists other releases that claim the same owner without a valid signature, and were not removed.
	Left []UnverifiedError
	// Written holds the objects as the API server returned them during this call.
	Written []*unstructured.Unstructured
	// Notices say what this call did that deserves an Event.
	Notices []Notice

	// stamp is the revision's, if it has one.
	stamp    *stamp
	hasTests bool
}

// DeployedFrom reports whether the revision that runs was made from d's inputs.
func (r Result) DeployedFrom(d Desired) bool {
	want, err := d.digests()
	// A rollback has the inputs of the attempt that failed.
	return err == nil && r.Ref == d.Ref && r.stamp.isOf(want) && r.stamp.Failure == ""
}

// LookedUp reports whether the revision's chart has read the object with this LookupKey.
func (r Result) LookedUp(key string) bool { return r.stamp != nil && leadsTo(r.stamp.Lookups, key) }

// Notice is something worth telling the user once.
type Notice struct{ Reason, Message string }

const (
	ReasonRecreated      = "Recreated"
	ReasonAdopted        = "Adopted"
	ReasonCorrected      = "DriftCorrected"
	ReasonCRDSkipped     = "CRDSkipped"
	ReasonCRDVersionKept = "CRDVersionKept"
	ReasonHookSkipped    = "HookSkipped"
	ReasonRestored       = "ReleaseRestored"
	ReasonNotUninstalled = "NotUninstalled"
	ReasonUnverified     = "UnverifiedRecord"
	ReasonTestsPassed    = "TestsPassed"
)

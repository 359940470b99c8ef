package release

import (
	"encoding/json"
	"net/http"
	"reflect"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/base/naming"
)

const (
	// annotationCRDOf names the release that created or adopted a definition from a crds directory.
	annotationCRDOf = "drover.io/crd-of"
	// annotationCRDShared marks such a definition once another release has added to it.
	annotationCRDShared = "drover.io/crd-shared"
	// crdInherited stands in a stamp, in place of a digest, for what came with an adopted release and is not yet written.
	crdInherited = "inherited"
)

// applyCRDs brings what a chart's crds directories hold up to date, which Helm does only at install.
func (op *operation) applyCRDs(items []item) error {
	if err := op.desired.CRDs.Check(); err != nil || len(items) == 0 || op.desired.CRDs == SkipCRDs {
		op.carryCRDs()
		return err
	}
	var crds, others []item
	for _, i := range items {
		if i.kind() == kindCRD {
			crds = append(crds, i)
		} else {
			others = append(others, i)
		}
	}
	if err := op.placeStrictly(crds); err != nil {
		return err
	}
	op.stamp.CRDs = map[string]string{}
	var changed []item
	err := op.each(crds, func(crd item) error {
		data, err := json.Marshal(crd.Object)
		if err != nil {
			return err
		}
		state, wrote, err := op.applyCRD(crd, naming.Hash(string(data)))
		op.mu.Lock()
		defer op.mu.Unlock()
		if op.stamp.CRDs[crd.GetName()] = state; wrote {
			changed = append(changed, crd)
		}
		return err
	})
	if err != nil {
		return err
	}
	if err := op.awaitServed(changed); err != nil {
		return err
	}
	if err := op.applyBesideCRDs(others); err != nil {
		return err
	}
	op.fromCRDs = slices.Concat(crds, others)
	return nil
}

// carryCRDs keeps the definitions of the running revision on record while the directories are skipped.
func (op *operation) carryCRDs() {
	if running := op.history.running(); op.desired.CRDs == SkipCRDs && running != nil && running.Stamp != nil {
		op.stamp.CRDs = running.Stamp.CRDs
	}
}

// recordedCRD returns what the running revision's stamp has on an object of the crds directories.
func (op *operation) recordedCRD(key string) string {
	switch running := op.history.running(); {
	case running == nil:
		return ""
	case running.Stamp == nil || running.Stamp.Adopted:
		return crdInherited
	default:
		return running.Stamp.CRDs[key]
	}
}

// applyCRD returns what the stamp is to have on the definition: its digest, unless a later upgrade has to look at it again.
func (op *operation) applyCRD(crd item, digest string) (state string, wrote bool, err error) {
	live, err := op.objects.get(crd)
	if err != nil {
		return "", false, err
	}
	if live == nil {
		crd.mark(nil, map[string]string{annotationCRDOf: op.ref.String()})
		if _, err := op.objects.create(crd); err != nil && !apierrors.IsAlreadyExists(err) {
			return "", false, op.objects.refusal("creating", crd, err)
		}
		return digest, true, nil
	}

	recorded, running := op.recordedCRD(crd.GetName()), op.history.running()
	if op.desired.CRDs == CreateCRDs {
		return recorded, false, nil
	}
	if recorded == digest && op.history.latest() == running {
		return digest, false, nil
	}
	next, stored := redefine(live, crd)
	holder, lost := live.GetAnnotations()[annotationCRDOf], lostBy(live, crd.Unstructured)
	own := op.isOwnOrRelative(holder) || op.ref.owns(live)
	switch {
	case own && !isShared(live):
		dropConversion(next, crd, live)
	case lost != "":
		op.notice(ReasonCRDSkipped, "Left %s as it is: others have written it, and the chart's would lose its %s; "+
			"apply the chart's definition yourself if nothing needs that", crd.id(), lost)
		return recorded, false, nil
	case own, op.desired.TakeOwnership, recorded == crdInherited:
	case holder != "" && (running != nil || lostBy(crd.Unstructured, live) != ""):
		// Releases share it, and it follows the one that changes it. An install that adds nothing could be of an older chart.
	default:
		if !covers(live.Object["spec"], next.Object["spec"]) {
			op.notice(ReasonCRDSkipped, "Left %s as it is, since this release did not create it; "+
				"takeOwnership lets the chart add to it", crd.id())
		}
		return digest, false, nil
	}
	if holder == "" || own {
		next.mark(nil, map[string]string{annotationCRDOf: op.ref.String()})
	} else if lostBy(crd.Unstructured, live) != "" {
		next.mark(nil, map[string]string{annotationCRDShared: "true"})
	}
	if reflect.DeepEqual(next.Object, live.Object) {
		return digest, false, nil
	}
	written, err := op.objects.send(http.MethodPut, next)
	if err != nil {
		return "", false, op.objects.refusal("updating", crd, err)
	}
	if written.GetGeneration() != live.GetGeneration() {
		op.noteStoredVersions(crd, stored)
	}
	op.noteRedefined(crd)
	return digest, true, nil
}

// redefine returns a live definition with what the chart declares, and the stored versions that it keeps besides.
func redefine(live *unstructured.Unstructured, crd item) (next item, stored []string) {
	declared := item{Unstructured: &unstructured.Unstructured{Object: declaration(crd, crd)}}
	keepInjectedCAs(declared, nil, live)
	stored = KeepStoredVersions(declared.Unstructured, live)
	next = item{Unstructured: live.DeepCopy(), resource: crd.resource}
	overlayFields(next.Object, declared.Object)
	if conversion := mapAt(next.Object, []string{"spec", "conversion"}); conversion["strategy"] == "None" {
		delete(conversion, "webhook")
	}
	return next, stored
}

// dropConversion takes away the conversion webhook of an earlier chart, whose server goes with that chart.
func dropConversion(next, crd item, live *unstructured.Unstructured) {
	declared, conversion := mapAt(crd.Object, []string{"spec", "conversion"}), mapAt(next.Object, []string{"spec", "conversion"})
	setByOthers := writtenByOthers(live, time.Time{}).at("f:spec", "f:conversion", "f:strategy") != nil
	if declared == nil && conversion["webhook"] != nil && !setByOthers {
		conversion["strategy"] = "None"
		delete(conversion, "webhook")
	}
}

// isShared reports whether a definition has versions or fields from someone other than the release that created it.
func isShared(crd *unstructured.Unstructured) bool {
	return crd.GetAnnotations()[annotationCRDShared] != "" || writtenByOthers(crd, time.Time{}).at("f:spec", "f:versions") != nil
}

// applyBesideCRDs writes the other kinds of the crds directories, under the manifest's rules. As with Helm, they are never deleted.
func (op *operation) applyBesideCRDs(items []item) error {
	for _, i := range items {
		if i.mark(nil, map[string]string{annotationCRDOf: op.ref.String()}); op.desired.ForceNamespace {
			i.SetNamespace(op.ref.Namespace)
		}
	}
	if err := op.confine(items); err != nil {
		return err
	}
	var due []item
	for _, i := range items {
		live, err := op.objects.get(i)
		if err != nil {
			return err
		}
		if live != nil && op.desired.CRDs == CreateCRDs {
			continue
		}
		if live != nil {
			err = op.mayAdopt(i, live)
		}
		switch key := i.id().String(); {
		case err == nil:
			due = append(due, i)
		case op.recordedCRD(key) == crdInherited:
			// Helm marks none of these, so the release that was adopted may or may not have created it.
			op.stamp.CRDs[key] = crdInherited
			op.notice(ReasonCRDSkipped, "Left an object of the crds directory as it is: %v", err)
		default:
			return err
		}
	}
	return op.byKind(due, func(i item) error {
		_, err := op.write(i, false)
		return err
	})
}

// deleteCRDs deletes the definitions from crds directories that this release created or adopted, unless another release has added to them.
func (op *operation) deleteCRDs() error {
	names := map[string]bool{}
	for _, r := range op.history.records {
		if r.Stamp != nil {
			for name, state := range r.Stamp.CRDs {
				if state != crdInherited {
					names[name] = true
				}
			}
		}
	}
	for name := range names {
		crd := item{Unstructured: &unstructured.Unstructured{}, resource: op.apis.Exact(kindCRD.WithVersion("v1"))}
		crd.SetName(name)
		if crd.resource == nil {
			return fault.Permanent("the cluster serves no CustomResourceDefinitions")
		}
		live, err := op.objects.get(crd)
		if err != nil {
			return err
		}
		if live == nil || AsksToBeKept(live) {
			continue
		}
		annotations := live.GetAnnotations()
		if _, held := HolderOf(annotations); held && !op.ref.owns(live) {
			// Another release's templates have taken it over.
			continue
		}
		if annotations[annotationCRDOf] == op.ref.String() && annotations[annotationCRDShared] == "" {
			if err := op.objects.delete(crd, live.GetUID(), metav1.DeletePropagationBackground); err != nil {
				return err
			}
		}
	}
	return nil
}

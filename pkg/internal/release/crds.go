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
	"github.com/drover-io/drover/pkg/internal/desired/values"
)

const (
	// annotationCRDOf names the release that created or adopted a CRD from a crds directory.
	annotationCRDOf = "drover.io/crd-of"
	// annotationCRDShared marks such a CRD once another release has added to it.
	annotationCRDShared = "drover.io/crd-shared"
	// crdInherited stands in a stamp, in place of a digest, for what came with an adopted release and is not yet
	// written.
	crdInherited = "inherited"
)

// crdInstaller keeps what a chart's crds directories hold up to date, which Helm does only at install.
type crdInstaller struct {
	*operation
	ownership ownership
	writer    writer
}

func newCRDInstaller(op *operation, inv *inventory) crdInstaller {
	return crdInstaller{op, ownership{op, inv}, writer{op, inv}}
}

// apply writes the objects of the crds directories. It returns stamp.CRDs for the new revision, and the objects.
func (c crdInstaller) apply(items []item) (states map[string]string, applied []item, err error) {
	if c.desired.CRDs == SkipCRDs {
		// The CRDs of the running revision stay on record while the directories are skipped.
		if running := c.history.running(); running != nil && running.Stamp != nil {
			states = running.Stamp.CRDs
		}
		return states, nil, nil
	}
	if err := c.desired.CRDs.Check(); err != nil || len(items) == 0 {
		return nil, nil, err
	}
	var crds, others []item
	for _, i := range items {
		if i.kind() == kindCRD {
			crds = append(crds, i)
		} else {
			others = append(others, i)
		}
	}
	if err := c.resolver.resolveStrictly(crds); err != nil {
		return nil, nil, err
	}
	state, wrote := make([]string, len(crds)), make([]bool, len(crds))
	errs := c.objects.inParallel(crds, func(n int) error {
		data, err := json.Marshal(crds[n].Object)
		if err == nil {
			state[n], wrote[n], err = c.applyCRD(crds[n], naming.Hash(string(data)))
		}
		return err
	})
	if len(errs) > 0 {
		return nil, nil, errs[0]
	}
	states = map[string]string{}
	var changed []item
	for n, crd := range crds {
		if states[crd.GetName()] = state[n]; wrote[n] {
			changed = append(changed, crd)
		}
	}
	if err := c.awaitServed(changed); err != nil {
		return nil, nil, err
	}
	err = c.applyOtherKinds(others, states)
	return states, slices.Concat(crds, others), err
}

// recordedState returns what the running revision's stamp has on an object of the crds directories.
func (c crdInstaller) recordedState(key string) string {
	switch running := c.history.running(); {
	case running == nil:
		return ""
	case running.Stamp == nil || running.Stamp.Adopted:
		return crdInherited
	default:
		return running.Stamp.CRDs[key]
	}
}

// applyCRD returns what the stamp is to have on the CRD: its digest, unless a later upgrade has to check it again.
func (c crdInstaller) applyCRD(crd item, digest string) (state string, wrote bool, err error) {
	live, err := c.objects.get(crd)
	if err != nil {
		return "", false, err
	}
	if live == nil {
		crd.mark(nil, map[string]string{annotationCRDOf: c.desired.String()})
		if _, err := c.objects.create(crd); err != nil && !apierrors.IsAlreadyExists(err) {
			return "", false, c.objects.explain("creating", crd, err)
		}
		return digest, true, nil
	}

	recorded, running := c.recordedState(crd.GetName()), c.history.running()
	if c.desired.CRDs == CreateCRDs {
		return recorded, false, nil
	}
	if recorded == digest && c.history.latest() == running {
		return digest, false, nil
	}
	next, stored := redefine(live, crd)
	holder, lost := live.GetAnnotations()[annotationCRDOf], lostBy(live, crd.Unstructured)
	own := c.inFamily(holder) || c.desired.owns(live)
	switch {
	case own && !isShared(live):
		dropConversion(next, crd, live)
	case lost != "":
		c.journal.notice(ReasonCRDSkipped, "Left %s as it is: others have written it, "+
			"and the chart's would lose its %s; "+
			"apply the chart's definition yourself if nothing needs that", crd.id(), lost)
		return recorded, false, nil
	case own, c.desired.TakeOwnership, recorded == crdInherited:
	case holder != "" && (running != nil || lostBy(crd.Unstructured, live) != ""):
		// Releases share it, and it follows the one that changes it. An install that adds nothing could be of an older
		// chart.
	default:
		if !covers(live.Object["spec"], next.Object["spec"]) {
			c.journal.notice(ReasonCRDSkipped, "Left %s as it is, since this release did not create it; "+
				"takeOwnership lets the chart add to it", crd.id())
		}
		return digest, false, nil
	}
	if holder == "" || own {
		next.mark(nil, map[string]string{annotationCRDOf: c.desired.String()})
	} else if lostBy(crd.Unstructured, live) != "" {
		next.mark(nil, map[string]string{annotationCRDShared: "true"})
	}
	if reflect.DeepEqual(next.Object, live.Object) {
		return digest, false, nil
	}
	written, err := c.objects.send(http.MethodPut, next)
	if err != nil {
		return "", false, c.objects.explain("updating", crd, err)
	}
	if written.GetGeneration() != live.GetGeneration() {
		c.journal.noticeStoredVersions(crd, stored)
	}
	c.journal.addRedefined(crd)
	return digest, true, nil
}

// redefine returns a live CRD with what the chart declares, and the stored versions that it keeps besides.
func redefine(live *unstructured.Unstructured, crd item) (next item, stored []string) {
	declared := newItem(declaration(crd, crd), "")
	keepInjectedCAs(declared, nil, live)
	stored = KeepStoredVersions(declared.Unstructured, live)
	next = item{Unstructured: live.DeepCopy(), resource: crd.resource}
	values.MergeInto(next.Object, declared.Object)
	if conversion := mapAt(next.Object, "spec", "conversion"); conversion["strategy"] == "None" {
		delete(conversion, "webhook")
	}
	return next, stored
}

// dropConversion takes away the conversion webhook of an earlier chart, whose server goes with that chart.
func dropConversion(next, crd item, live *unstructured.Unstructured) {
	declared, conversion := mapAt(crd.Object, "spec", "conversion"), mapAt(next.Object, "spec", "conversion")
	setByOthers := writtenByOthers(live, time.Time{}).at("f:spec", "f:conversion", "f:strategy") != nil
	if declared == nil && conversion["webhook"] != nil && !setByOthers {
		conversion["strategy"] = "None"
		delete(conversion, "webhook")
	}
}

// isShared reports whether a CRD has versions or fields from someone other than the release that created it.
func isShared(crd *unstructured.Unstructured) bool {
	return crd.GetAnnotations()[annotationCRDShared] != "" ||
		writtenByOthers(crd, time.Time{}).at("f:spec", "f:versions") != nil
}

// applyOtherKinds writes the other kinds of the crds directories, under the manifest's rules. As with Helm, they are
// never deleted.
func (c crdInstaller) applyOtherKinds(items []item, states map[string]string) error {
	for _, i := range items {
		if i.mark(nil, map[string]string{annotationCRDOf: c.desired.String()}); c.desired.ForceNamespace {
			i.SetNamespace(c.desired.Namespace)
		}
	}
	if err := c.resolver.resolveInScope(items); err != nil {
		return err
	}
	var due []item
	for _, i := range items {
		live, err := c.objects.get(i)
		if err != nil {
			return err
		}
		if live != nil && c.desired.CRDs == CreateCRDs {
			continue
		}
		if live != nil {
			err = c.ownership.checkAdoptable(i, live)
		}
		switch key := i.id().String(); {
		case err == nil:
			due = append(due, i)
		case c.recordedState(key) == crdInherited:
			// Helm marks none of these, so the release that was adopted may or may not have created it.
			states[key] = crdInherited
			c.journal.notice(ReasonCRDSkipped, "Left an object of the crds directory as it is: %v", err)
		default:
			return err
		}
	}
	return c.objects.byKind(due, func(i item) error {
		_, err := c.writer.write(i, false)
		return err
	})
}

// deleteAll deletes the CRDs from crds directories that this release created or adopted, unless another release has
// added to them.
func (c crdInstaller) deleteAll() error {
	names := map[string]bool{}
	for _, r := range c.history.records {
		if r.Stamp != nil {
			for name, state := range r.Stamp.CRDs {
				if state != crdInherited {
					names[name] = true
				}
			}
		}
	}
	for name := range names {
		crd := namedItem(kindCRD.Group+"/v1", kindCRD.Kind, "", name)
		if crd.resource = c.resolver.apis.Exact(crd.GroupVersionKind()); crd.resource == nil {
			return fault.Permanent("the cluster serves no CustomResourceDefinitions")
		}
		live, err := c.objects.get(crd)
		if err != nil {
			return err
		}
		if live == nil || AsksToBeKept(live) {
			continue
		}
		annotations := live.GetAnnotations()
		if _, held := HolderOf(annotations); held && !c.desired.owns(live) {
			// Another release's templates have taken it over.
			continue
		}
		if annotations[annotationCRDOf] == c.desired.String() && annotations[annotationCRDShared] == "" {
			if err := c.objects.delete(crd, live.GetUID(), metav1.DeletePropagationBackground); err != nil {
				return err
			}
		}
	}
	return nil
}

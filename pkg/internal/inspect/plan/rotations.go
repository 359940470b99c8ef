package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"

	drover "github.com/drover-io/drover/pkg/apis/drover/v1alpha1"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/rotation"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/inspect/console"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
	"github.com/drover-io/drover/pkg/internal/inspect/preview"
)

type Rotation struct {
	live.Ref
	// Action is create, change or delete, and empty if only the source changes.
	Action string   `json:"action,omitempty"`
	Source live.Ref `json:"source"`
	// Starts says that the source gets new content. Without it, Waves say what the next content would do.
	Starts    bool                 `json:"starts"`
	OnFailure drover.FailurePolicy `json:"onFailure,omitempty"`
	Waves     []Wave               `json:"waves,omitempty"`
	// Error says why the server would not act on it.
	Error   string   `json:"error,omitempty"`
	Notes   []string `json:"notes,omitempty"`
	Unknown []string `json:"unknown,omitempty"`
}

// Wave is the clusters that get new content together.
type Wave struct {
	Name           string   `json:"name"`
	Clusters       []string `json:"clusters"`
	Approval       bool     `json:"approval,omitempty"`
	MaxUnavailable string   `json:"maxUnavailable,omitempty"`
	Soak           string   `json:"soak,omitempty"`
	// Restarts are the workloads that restart on any of the clusters.
	Restarts []live.Ref `json:"restarts,omitempty"`
}

// rotatedCopy is a copy whose source has a Rotation. bd is nil where the release is not deployed yet.
type rotatedCopy struct {
	preview.Copy
	cluster string
	release *preview.Release
	bd      *fleet.BundleDeployment
}

// rotatedFrom returns the copies of a source that has a Rotation.
func rotatedFrom(source live.Ref, subjects []*subject) (copies []rotatedCopy) {
	for _, s := range subjects {
		copies = append(copies, s.rotated...)
	}
	return slices.DeleteFunc(copies, func(c rotatedCopy) bool { return c.SourceRef() != source })
}

// planRotations plans the Rotations that a request changes, and those whose source it gives new content.
func planRotations(p *preview.Previewer, request Request, subjects []*subject) (plans []Rotation, err error) {
	var refs []live.Ref
	for _, object := range request.Objects {
		switch ref := live.RefOf(object); {
		case ref.Kind == "Rotation":
			refs = append(refs, ref)
		case p.ChangesContent(ref):
			all, err := p.View.Rotations(ref.Namespace)
			if err != nil {
				return nil, err
			}
			if acting := rotation.Acting(all, drover.RotationSource{Kind: ref.Kind, Name: ref.Name}); acting != nil {
				refs = append(refs, live.RefOf(acting))
			}
		}
	}
	for _, ref := range distinct(refs) {
		r, err := planRotation(p, ref, subjects, request.KubeVersion)
		if err != nil {
			return nil, err
		}
		if r.Action != "" || r.Starts || r.Error != "" {
			plans = append(plans, r)
		}
	}
	return plans, nil
}

func planRotation(p *preview.Previewer, ref live.Ref, subjects []*subject, kubeVersion string) (Rotation, error) {
	r := Rotation{Ref: ref}
	stored, errStored := live.Get[drover.Rotation](p.Base, ref.Namespace, ref.Name)
	wanted, errWanted := live.Get[drover.Rotation](p.View, ref.Namespace, ref.Name)
	all, errAll := live.List[drover.Rotation](p.View, ref.Namespace)
	if err := cmp.Or(errStored, errWanted, errAll); err != nil || stored == nil && wanted == nil {
		return r, err
	}
	r.Action, r.Source = rotationAction(stored, wanted), live.SourceOf(cmp.Or(wanted, stored))
	if r.Action != "" && stored != nil && rotation.Acting(all, stored.Spec.Source) == nil {
		r.Notes = []string{fmt.Sprintf("without a Rotation, every cluster gets the content of %s at once",
			live.SourceOf(stored))}
	}
	if wanted == nil {
		return r, nil
	}
	if err := rotation.Validate(&wanted.Spec); err != nil {
		r.Error = strings.ReplaceAll(err.Error(), "\n", "; ")
		return r, nil
	}
	switch acting := rotation.Acting(all, wanted.Spec.Source); {
	case acting == nil:
		r.Notes = append(r.Notes, "it is being deleted")
		return r, nil
	case acting.Name != wanted.Name:
		r.Error = fmt.Sprintf("Rotation %s acts on %s already, and a source can have only one", acting.Name, r.Source)
		return r, nil
	}
	r.Starts, r.OnFailure = p.ChangesContent(r.Source), cmp.Or(wanted.Spec.OnFailure, drover.Halt)
	copies := rotatedFrom(r.Source, subjects)
	switch {
	case len(copies) == 0:
		r.Notes = append(r.Notes, fmt.Sprintf("no release on any cluster lists %s in downstreamResources", r.Source))
		return r, nil
	case !r.Starts:
	case stored == nil:
		r.Notes = append(r.Notes, "apply the Rotation first, and wait until it is Complete: "+
			"new content that comes before it reaches every cluster at once")
	case stored.Status.Phase != "" && stored.Status.Phase != drover.Complete:
		r.Notes = append(r.Notes, fmt.Sprintf("it is %s, and starts again from the first wave", stored.Status.Phase))
	}
	r.addWaves(p, &wanted.Spec, copies, kubeVersion)
	return r, nil
}

func rotationAction(stored, wanted *drover.Rotation) string {
	switch {
	case stored == nil:
		return "create"
	case wanted == nil:
		return "delete"
	case !equality.Semantic.DeepEqual(stored.Spec, wanted.Spec),
		stored.Annotations[drover.AnnotationRetry] != wanted.Annotations[drover.AnnotationRetry]:
		return "change"
	}
	return ""
}

func (r *Rotation) addWaves(p *preview.Previewer, spec *drover.RotationSpec, copies []rotatedCopy, kubeVersion string) {
	for i, name := range rotation.WaveNames(spec) {
		wave := Wave{Name: name, Clusters: []string{}}
		if i < len(spec.Waves) {
			wave.Approval, wave.Soak = spec.Waves[i].Approval, string(spec.Waves[i].Soak)
			if limit := spec.Waves[i].MaxUnavailable; limit != nil {
				wave.MaxUnavailable = limit.String()
			}
		}
		r.Waves = append(r.Waves, wave)
	}
	before, renews := p.Before(), false
	for _, c := range copies {
		wave := &r.Waves[c.Wave]
		wave.Clusters = append(wave.Clusters, c.cluster)
		if r.Starts && (c.bd == nil || !c.Renews(before.ReadCopy(c.Copy))) {
			continue
		}
		renews = true
		restarts, err := p.Restarts(c.release, c.Copy, c.bd, kubeVersion)
		if err != nil {
			r.Unknown = status.AppendNew(r.Unknown, fmt.Sprintf("which workloads restart for %s: %v", c.Ref, err))
		}
		wave.Restarts = append(wave.Restarts, restarts...)
	}
	if !renews {
		r.Notes = append(r.Notes, "no copy that exists gets other data, so nothing restarts")
	}
	for i, wave := range r.Waves {
		slices.Sort(wave.Clusters)
		r.Waves[i].Clusters, r.Waves[i].Restarts = slices.Compact(wave.Clusters), distinct(wave.Restarts)
	}
	if last := len(r.Waves) - 1; len(r.Waves[last].Clusters) == 0 {
		// The user has not written the wave of the other clusters, so it is shown only if there are any.
		r.Waves = r.Waves[:last]
	}
}

func (r Rotation) print(out *console.Printer) {
	out.Line(console.Bold, "%s", strings.TrimSuffix(r.String()+": "+r.Action, ": "))
	if r.Error != "" {
		out.Line(console.Red, "  error: %s", r.Error)
	}
	if len(r.Waves) > 0 {
		content := "the next content of %s would roll out"
		if r.Starts {
			content = "the new content of %s rolls out"
		}
		out.Line(console.Plain, "  "+content+" in %s; on failure: %s",
			r.Source, console.Count(len(r.Waves), "wave"), r.OnFailure)
	}
	printNotes(out, "  ", r.Notes, r.Unknown)
	for _, wave := range r.Waves {
		text := "wave " + wave.Name + " on " + console.Count(len(wave.Clusters), "cluster")
		if len(wave.Clusters) > 0 {
			text += ": " + console.Clusters(wave.Clusters, r.Namespace, 20)
		}
		if wave.Approval {
			text += "; needs approval"
		}
		if wave.MaxUnavailable != "" {
			text += "; at most " + wave.MaxUnavailable + " at once"
		}
		if wave.Soak != "" {
			text += "; soaks for " + wave.Soak
		}
		out.Line(console.Yellow, "  %s", text)
		printRestarts(out, wave.Restarts)
	}
	out.Blank()
}

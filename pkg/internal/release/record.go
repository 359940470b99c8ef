package release

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"helm.sh/helm/v3/pkg/chart"
	helm "helm.sh/helm/v3/pkg/release"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/drover-io/drover/pkg/internal/base/fault"
)

const (
	labelScope      = "drover.io/scope"
	labelOwner      = "drover.io/owner"
	annotationOwner = "drover.io/owner"

	// recordField is the key of a record's data in its Secret or ConfigMap.
	recordField = "release"

	// maxRecord is what Kubernetes lets a Secret or ConfigMap hold.
	maxRecord = 1 << 20
	// maxUnpacked bounds what a record may expand to.
	maxUnpacked = 256 << 20
	stampFormat = 1
	marksFormat = 1
	// inputsFormat is that of the digest of the inputs.
	inputsFormat = 1
)

// stamp is Drover's part of a record. It is inside the record's data, where a
// digest of values gives nothing away. Helm ignores it, and drops it when it
// rewrites a record, which is how another Helm's work is told from Drover's.
type stamp struct {
	Format   int `json:"format"`
	Revision int `json:"revision"`
	// Inputs and Options are digests of what was attempted.
	Inputs  string `json:"inputs"`
	Options string `json:"options,omitempty"`
	// Lookups are the paths that the chart looked up, and LookupDigest a digest of the copies among them.
	Lookups      []string `json:"lookups,omitempty"`
	LookupDigest string   `json:"looked,omitempty"`
	// Failure says why the attempt failed. On a deployed revision, that revision is the rollback.
	Failure string `json:"failure,omitempty"`
	// Transient marks a failure whose cause may go away by itself.
	Transient bool `json:"passing,omitempty"`
	// Unlocked marks a revision that was given up, which is no failure under any policy.
	Unlocked bool `json:"unlocked,omitempty"`
	// Undo marks an atomic attempt that has failed, and its rollback. RollbackTo is the revision that a rollback
	// restores.
	Undo       bool `json:"undo,omitempty"`
	RollbackTo int  `json:"rollbackTo,omitempty"`
	// Fresh marks a release that had never deployed when this revision began.
	Fresh bool `json:"fresh,omitempty"`
	// Adopted marks a revision that someone else's Helm made.
	Adopted bool `json:"adopted,omitempty"`
	// CRDs holds a digest of each CRD in the chart's crds directories.
	CRDs map[string]string `json:"crds,omitempty"`
	// Patches counts the patches, and Unmatched describes those that matched nothing.
	Patches   int      `json:"patches,omitempty"`
	Unmatched []string `json:"unmatched,omitempty"`
	Tests     testRun  `json:"tests,omitzero"`
	// Strays are objects of earlier revisions that may still exist. They outlast those revisions' records.
	Strays  []objectID `json:"strays,omitempty"`
	Removal Removal    `json:"removal,omitzero"`
	// Marks repeat the record's labels where the signature covers them. Only a signed record has them.
	Marks Marks `json:"marks,omitzero"`
}

// isOf reports whether there is a stamp, and it is of an attempt at the desired inputs.
func (s *stamp) isOf(want digests) bool {
	return s != nil && s.Inputs == want.inputs && s.LookupDigest == want.lookups(s.Lookups)
}

// payload is the JSON of a record: Helm's, with one more key.
type payload struct {
	*helm.Release
	Stamp *stamp `json:"drover,omitempty"`
}

// chartMetadata is empty, and not nil, for a record that has none.
func (p payload) chartMetadata() *chart.Metadata {
	if p.Chart == nil || p.Chart.Metadata == nil {
		return &chart.Metadata{}
	}
	return p.Chart.Metadata
}

// revision is what decisions need of a record.
type revision struct {
	number  int
	status  helm.Status
	touched time.Time
	marks   Marks
	// ownerName is for messages.
	ownerName    string
	chartVersion string
	stamp        *stamp
	verified     bool
	hasTests     bool
	// unmanaged is set if the revision has no owner.
	unmanaged Unmanaged
}

func (r *revision) inProgress() bool {
	return r.status.IsPending() || r.status == helm.StatusUninstalling
}

// record is one stored revision.
type record struct {
	payload
	key, resourceVersion string
	ownerName            string
	// stored is the status as last read or written. Helm changes the release in place.
	stored helm.Status
	// verified is set if Drover wrote the record or has checked it. Only then may its hooks run, its manifest
	// be written or its account be used, and only then is it signed when it is saved.
	verified bool
	// wasSigned is set if the record shows that it had a signature, valid or not.
	wasSigned bool
}

func recordKey(name string, version int) string {
	return fmt.Sprintf("sh.helm.release.v1.%s.v%d", name, version)
}

func (r *record) marks() Marks {
	return Marks{Scope: r.Labels[labelScope], Owner: r.Labels[labelOwner]}
}

// isUnfinishedAttemptAt reports whether Drover tried these inputs in this revision, and failed or was interrupted.
func (r *record) isUnfinishedAttemptAt(inputs string) bool {
	return r.Stamp != nil && r.Stamp.Inputs == inputs && (r.stored == helm.StatusFailed || r.stored.IsPending())
}

func (r *record) revision() *revision {
	rev := &revision{
		number:       r.Version,
		status:       r.stored,
		touched:      r.Info.LastDeployed.Time,
		marks:        r.marks(),
		ownerName:    r.ownerName,
		verified:     r.verified,
		hasTests:     slices.ContainsFunc(r.Hooks, isTest),
		chartVersion: r.chartMetadata().Version,
	}
	if r.Info.Deleted.After(r.Info.LastDeployed) {
		rev.touched = r.Info.Deleted.Time
	}
	if rev.marks.Owner == "" {
		rev.unmanaged = r.unmanaged()
	}
	if r.Stamp != nil {
		rev.stamp = new(*r.Stamp)
	}
	return rev
}

// A gzip writer costs a megabyte, and Helm's own level a third of an install's CPU.
var fastWriters = sync.Pool{New: func() any {
	writer, _ := gzip.NewWriterLevel(nil, gzip.BestSpeed)
	return writer
}}

func (p payload) encode() ([]byte, error) {
	plain, err := json.Marshal(p)
	if err != nil {
		return nil, err
	}
	fast := fastWriters.Get().(*gzip.Writer)
	defer fastWriters.Put(fast)
	data := pack(fast, plain)
	if len(data) > maxRecord {
		best, _ := gzip.NewWriterLevel(nil, gzip.BestCompression)
		data = pack(best, plain)
	}
	if len(data) > maxRecord {
		return nil, fault.Permanent("the release's record would take %d bytes, and Kubernetes' limit is 1 MiB: "+
			"split the chart, or shrink its files or values", len(data))
	}
	return data, nil
}

func pack(writer *gzip.Writer, plain []byte) []byte {
	var packed bytes.Buffer
	writer.Reset(&packed)
	// A buffer takes every write.
	_, _ = writer.Write(plain)
	_ = writer.Close()
	return base64.StdEncoding.AppendEncode(nil, packed.Bytes())
}

func decodePayload(data []byte) (payload, error) {
	p := payload{Release: &helm.Release{}}
	plain, err := base64.StdEncoding.AppendDecode(nil, data)
	if err != nil {
		return p, err
	}
	if reader, notGzip := gzip.NewReader(bytes.NewReader(plain)); notGzip == nil {
		if plain, err = io.ReadAll(io.LimitReader(reader, maxUnpacked)); err != nil {
			return p, err
		}
	}
	err = json.Unmarshal(plain, &p)
	// A field of another type does not stop the decoder, so the format is known even if a later one has changed a
	// field.
	if p.Stamp != nil {
		if err := firstError(fault.CheckFormat("its stamp", p.Stamp.Format, stampFormat),
			fault.CheckVersionMark("its digest of the inputs", p.Stamp.Inputs, inputsFormat)); err != nil {
			return p, err
		}
	}
	if err != nil || p.Info == nil || slices.Contains(p.Hooks, nil) {
		// The decoder's own message can quote the content.
		return p, errors.New("it holds no release")
	}
	if p.Stamp != nil && p.Stamp.Revision != p.Version {
		p.Stamp = nil
	}
	return p, nil
}

func (r *record) unmanaged() Unmanaged {
	return Unmanaged{Chart: r.chartMetadata(), Labels: r.Labels}
}

func (r *record) setOwner(owner Owner) {
	marks := owner.Marks()
	r.Labels = labels.Merge(r.Labels, labels.Set{labelScope: marks.Scope, labelOwner: marks.Owner})
	r.ownerName = owner.String()
}

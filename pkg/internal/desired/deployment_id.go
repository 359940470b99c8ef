package desired

import (
	"cmp"
	"strings"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
)

// filesVersion follows the digest in the ID of a deployment that is given only the files that it renders.
const filesVersion = "v1-files"

// RevisionFiles says which files a deployment renders.
// It is part of the deployment's ID, so that it goes wherever that does.
type RevisionFiles struct {
	// Content names the Content. It is empty for a chart that is downloaded.
	Content string
	// Selected says that the Content has only what the cluster renders. Otherwise it is a whole Bundle, as Fleet
	// and Drover's first release stored it.
	Selected bool
	// SecretFiles is a keyed digest of the files that are in a Secret beside the deployment, or is empty.
	SecretFiles string
	// SameAs names a whole Bundle's Content in which the cluster had these very files. Its release
	// goes on knowing them by that name, so that the move to a Content of its own is no upgrade.
	SameAs string
}

// FilesOf reads a deployment ID, Drover's or Fleet's.
func FilesOf(id string) RevisionFiles {
	parts := strings.Split(id, ":")
	if len(parts) != 6 || parts[3] != filesVersion {
		return RevisionFiles{Content: parts[0]}
	}
	return RevisionFiles{Content: parts[0], Selected: true, SecretFiles: parts[4], SameAs: parts[5]}
}

// CheckDeploymentFormat refuses a deployment that a newer Drover wrote.
func CheckDeploymentFormat(spec *fleet.BundleDeploymentSpec) error {
	_, digest, _ := strings.Cut(spec.DeploymentID, ":")
	var files string
	if parts := strings.Split(spec.DeploymentID, ":"); len(parts) > 3 {
		files = parts[3]
	}
	return cmp.Or(
		fault.CheckVersionMark("the deployment ID", digest, 1),
		fault.CheckVersionMark("the deployment ID", files, 1),
		fault.CheckVersionMark("the deployment's valuesHash", spec.ValuesHash, 1),
	)
}

func (f RevisionFiles) id(digest string) string {
	id := f.Content + ":" + digestVersion + digest
	if f.Selected {
		id = strings.Join([]string{id, filesVersion, f.SecretFiles, f.SameAs}, ":")
	}
	return id
}

// With returns the revision with other files.
func (r Revision) With(files RevisionFiles) Revision {
	r.ID = files.id(strings.Split(r.ID, ":")[2])
	return r
}

// FromFirstRelease reports whether a deployment has the files that Drover's first release gave it,
// which must render as they did there.
func FromFirstRelease(id string) bool {
	files := FilesOf(id)
	return !IsFleetID(id) && (!files.Selected || files.SameAs != "")
}

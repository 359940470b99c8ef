package preflight

import (
	"cmp"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
)

// findings are a part of the report, with the releases that are still to be compared.
// Objects are checked in parallel, each into findings of its own.
type findings struct {
	Report
	err       error
	takeovers []takeover
	// helmCharts are those that Drover would take over, and whose charts can be had.
	helmCharts []*helmv1.HelmChart
}

func (f *findings) add(section *[]Entry, object metav1.Object, format string, args ...any) {
	*section = append(*section, Entry{Ref: live.RefOf(object), Message: fmt.Sprintf(format, args...)})
}

// readFailed records an error of reading, which may be nil. A missing right narrows the check, and any other error fails it.
func (f *findings) readFailed(err error) {
	if apierrors.IsForbidden(err) {
		f.Unread = append(f.Unread, err.Error())
	} else {
		f.err = cmp.Or(f.err, err)
	}
}

func (f *findings) merge(other findings) {
	for i, section := range f.sections() {
		*section = append(*section, *other.sections()[i]...)
	}
	f.Unread = append(f.Unread, other.Unread...)
	f.err = cmp.Or(f.err, other.err)
	f.takeovers = append(f.takeovers, other.takeovers...)
	f.helmCharts = append(f.helmCharts, other.helmCharts...)
}

// list is live.List, with any error recorded in f.
func list[T any](f *findings, view *live.View, namespace string) []*T {
	objects, err := live.List[T](view, namespace)
	f.readFailed(err)
	return objects
}

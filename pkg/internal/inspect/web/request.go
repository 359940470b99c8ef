// Package web is "drover ui": a page that shows the commands' reports, made from a cache, and runs their actions.
package web

import (
	"fmt"
	"net/http"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-io/drover/pkg/internal/inspect/live"
)

// request is one request for a page, with the View that all of the page is made from.
type request struct {
	*http.Request
	*server
	view     *live.View
	clusters *clusterIndex
}

func (r request) query(parameter string) string { return r.URL.Query().Get(parameter) }

// object returns the one that the address names, which must be of one of the kinds.
func (r request) object(kinds ...string) (metav1.Object, error) {
	kind, _ := live.KindNamed(r.PathValue("kind"))
	if !slices.Contains(kinds, kind.Kind) {
		return nil, errNoPage
	}
	return r.named(kind)
}

func (r request) named(kind live.Kind) (metav1.Object, error) {
	ref := live.Ref{Kind: kind.Kind, Namespace: r.PathValue("ns"), Name: r.PathValue("name")}
	object, err := r.view.Object(kind, ref.Namespace, ref.Name)
	if object == nil && err == nil {
		return nil, notFound(fmt.Sprintf("There is no %s. It may have been deleted.", ref))
	}
	return object, err
}

const errNoPage = notFound("There is no such page.")

// notFound is a sentence that says what does not exist.
type notFound string

func (e notFound) Error() string { return string(e) }

package release

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

const maxListedObjects = 5

func firstError(errs ...error) error { return cmp.Or(errs...) }

func truncate(text string, size int) string {
	return strings.ToValidUTF8(text[:min(len(text), size)], "")
}

// isRejection reports whether the API server has considered a request and refused it.
func isRejection(err error) bool {
	status, answered := errors.AsType[*apierrors.StatusError](err)
	codes := []int32{http.StatusBadRequest, http.StatusForbidden, http.StatusUnprocessableEntity}
	return answered && slices.Contains(codes, status.ErrStatus.Code)
}

// UnverifiedError reports a release that only the labels of its records tie to an owner. Nothing was done to it.
type UnverifiedError struct{ Ref Ref }

func (e UnverifiedError) Error() string {
	return fmt.Sprintf("release %s is left as it is: it is not declared, and its record has Drover's labels "+
		"but no valid signature. Delete the record if it is a copy, "+
		"or review it with helm get all and run helm uninstall", e.Ref)
}

// loadError is a chart that could not be had. Whatever the cause, the source may recover, so it is never permanent.
type loadError struct{ cause error }

func (e *loadError) Error() string { return e.cause.Error() }

// declined is a permanent error of a chart that is well formed, and cannot be rendered for this release.
type declined struct{ error }

func (e declined) Unwrap() error { return e.error }

// IsDeclined reports whether a template failed, or made an object that a forced namespace does not allow.
func IsDeclined(err error) bool { return errors.As(err, new(declined)) }

// blockedError is a failure because a release, or one of its objects, is in the way.
type blockedError struct {
	error
	by Ref
}

func (e blockedError) Unwrap() error { return e.error }

// BlockedBy returns the namespace/name of the release that holds the name or the object that err is about, or "".
func BlockedBy(err error) string {
	if blocked, found := errors.AsType[blockedError](err); found {
		return blocked.by.String()
	}
	return ""
}

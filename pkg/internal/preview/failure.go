package preview

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"helm.sh/helm/v3/pkg/chart"

	"github.com/drover-io/drover/pkg/internal/manifest"
	"github.com/drover-io/drover/pkg/internal/redact"
	"github.com/drover-io/drover/pkg/internal/release"
	"github.com/drover-io/drover/pkg/internal/values"
)

// UncertainError is a failure to render that the target cluster may not have, since
// inputs that only it has were left out.
type UncertainError struct {
	Cause   error
	Unknown []string
}

func (e *UncertainError) Error() string {
	return e.Cause.Error() + "\nIt may render on the cluster: " + strings.Join(e.Unknown, "; ")
}

// failure is what may be said of a chart that was loaded and did not render.
func (p *Previewer) failure(err error, r *Release, d release.Desired, loaded *chart.Chart) error {
	// Helm has no type for a template that does not parse, which no input mends.
	malformed := strings.HasPrefix(err.Error(), "parse error ")
	if secret := values.SecretPart(r.Layers); len(secret) > 0 {
		err = errors.New(redact.FromTree(secret).Text(p.withoutSecrets(err.Error(), d, secret)))
	}
	unknown := slices.Clip(r.Unknown)
	if uses(loaded, d.Values, callsLookup) {
		unknown = append(unknown, lookupNote)
	}
	if malformed || len(unknown) == 0 {
		return err
	}
	return &UncertainError{Cause: err, Unknown: unknown}
}

// place matches the start of an error, up to the template and the position that it names.
var place = regexp.MustCompile(`^(?:template: [^\s:]+[:\d]*|(?:execution|parse) error at \([^\s)]+\):|YAML parse error on [^\s:]+:(?: error converting YAML to JSON: yaml:(?: line \d+:)?)?)`)

// withoutSecrets keeps the words of a message that the chart also gives for a decoy.
// If it does not fail there for a decoy, a secret value is the cause, and only the place is kept.
func (p *Previewer) withoutSecrets(message string, d release.Desired, secret values.Tree) string {
	decoy, _ := manifest.Decoys(secret)
	d.Values = values.Merge(d.Values, decoy)
	where := place.FindString(message)
	// Where a template failed, the real values have passed the schema, which a decoy may not.
	d.SkipSchemaValidation = d.SkipSchemaValidation || where != ""
	if _, err := p.render(d); err != nil && place.FindString(err.Error()) == where {
		if shown := manifest.HideText(message[len(where):], err.Error()[len(where):]); shown != manifest.Hidden {
			return where + shown
		}
	}
	if where == "" {
		where = "the chart does not render:"
	}
	return where + " " + manifest.Hidden + "; the cause may quote a value from a Secret: check those values, and that the chart quotes them"
}

package e2e

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"strings"

	"helm.sh/helm/v3/pkg/release"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/jsonpath"
	"sigs.k8s.io/yaml"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

// A check looks once, and says what it saw if that is not what it wants.
type check = func() error

// expect is the usual last line of a check.
func expect(holds bool, format string, args ...any) error {
	if holds {
		return nil
	}
	return fmt.Errorf(format, args...)
}

// matches checks an object as its Go type.
func matches[T any](at located, name string, test func(*T) error) check {
	return func() error {
		object, err := tryGet[T](at, name)
		if err != nil {
			return err
		}
		return test(object)
	}
}

// title names an object in a check's complaint.
func (p place) title(kind, name string) string {
	namespace, name := p.split(name)
	return fmt.Sprintf("%s: %s %s/%s", p.API.Name, kind, namespace, name)
}

// Exists checks that an object exists.
func (p place) Exists(kind, name string) check {
	return func() error { return p.read(kind, name, &metav1.PartialObjectMetadata{}) }
}

// Absent checks that an object does not exist.
func (p place) Absent(kind, name string) check {
	return func() error {
		err := p.Exists(kind, name)()
		if apierrors.IsNotFound(err) {
			return nil
		}
		return cmp.Or(err, errors.New(p.title(kind, name)+" exists"))
	}
}

// SameUID checks that an object was not deleted and made again.
func (p place) SameUID(kind, name string, uid types.UID) check {
	return p.Field(kind, name, ".metadata.uid", string(uid))
}

// Untouched checks that an object is not written or replaced from the moment of this call.
func (p place) Untouched(kind, name string) check {
	p.t.Helper()
	return p.Field(kind, name, ".metadata.resourceVersion", p.Meta(kind, name).ResourceVersion)
}

// Field checks what a JSONPath, such as ".status.summary.ready", prints. A missing field prints nothing.
func (p place) Field(kind, name, path, want string) check {
	return func() error {
		var object any
		if err := p.read(kind, name, &object); err != nil {
			return err
		}
		query := jsonpath.New(path).AllowMissingKeys(true)
		if err := query.Parse("{" + path + "}"); err != nil {
			return err
		}
		var got strings.Builder
		if err := query.Execute(&got, object); err != nil {
			return err
		}
		return expect(got.String() == p.Expand(want), "%s has %s = %q, want %q", p.title(kind, name), path, got.String(), p.Expand(want))
	}
}

// Data checks that a Secret or ConfigMap holds exactly these keys and values.
func (p place) Data(kind, name string, keysAndValues ...string) check {
	return func() error {
		got, err := p.data(kind, name)
		if err != nil {
			return err
		}
		want := p.pairs(keysAndValues)
		return expect(maps.Equal(got, want), "%s holds %q, want %q", p.title(kind, name), got, want)
	}
}

func (p place) data(kind, name string) (map[string]string, error) {
	data := map[string]string{}
	var binary map[string][]byte
	if kind == "Secret" {
		secret, err := tryGet[corev1.Secret](p, name)
		if err != nil {
			return nil, err
		}
		binary = secret.Data
	} else {
		configMap, err := tryGet[corev1.ConfigMap](p, name)
		if err != nil {
			return nil, err
		}
		maps.Copy(data, configMap.Data)
		binary = configMap.BinaryData
	}
	for key, value := range binary {
		data[key] = string(value)
	}
	return data, nil
}

// Values checks the final values of a release of sandbox.App, as its live ConfigMap shows them, against YAML.
func (p place) Values(name, want string) check {
	return func() error {
		data, err := p.data("ConfigMap", name)
		if err != nil {
			return err
		}
		got, err := yaml.YAMLToJSON([]byte(data["values"]))
		if err != nil {
			return err
		}
		wanted, err := yaml.YAMLToJSON([]byte(p.Expand(want)))
		if err != nil {
			return err
		}
		return expect(string(got) == string(wanted), "%s has values %s, want %s", p.title("release", name), got, wanted)
	}
}

// Release checks the number and status of a release's last revision. Revision 0 stands for any.
func (p place) Release(name string, revision int, status release.Status) check {
	return func() error {
		history, err := p.API.History(p.split(name))
		if err != nil || len(history) == 0 {
			return cmp.Or(err, errors.New(p.title("release", name)+" does not exist"))
		}
		last := history[len(history)-1]
		return expect(last.Info.Status == status && (revision == 0 || revision == last.Version),
			"%s is at revision %d, %s (%s); want %d, %s", p.title("release", name), last.Version, last.Info.Status, last.Info.Description, revision, status)
	}
}

// Deployed checks that a release's last revision is this one, or any for 0, and is deployed.
func (p place) Deployed(name string, revision int) check {
	return p.Release(name, revision, release.StatusDeployed)
}

// NoRelease checks that Helm has no record of a release.
func (p place) NoRelease(name string) check {
	return func() error {
		history, err := p.API.History(p.split(name))
		return cmp.Or(err, expect(len(history) == 0, "%s has %d revisions", p.title("release", name), len(history)))
	}
}

// conditioned is what the kinds of both APIs have in common.
type conditioned struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Status   struct {
		ObservedGeneration int64             `json:"observedGeneration"`
		Conditions         []fleet.Condition `json:"conditions"`
	} `json:"status"`
}

func (p place) anyCondition(kind, name, want string, test func(fleet.Condition) bool) check {
	return func() error {
		var object conditioned
		if err := p.read(kind, name, &object); err != nil {
			return err
		}
		generation := object.Metadata.Generation
		var seen []string
		for _, c := range object.Status.Conditions {
			observed := cmp.Or(c.ObservedGeneration, object.Status.ObservedGeneration, generation)
			if observed == generation && test(c) {
				return nil
			}
			seen = append(seen, fmt.Sprintf("%s=%s at generation %d %q", c.Type, c.Status, observed, c.Message))
		}
		return fmt.Errorf("%s at generation %d lacks %s; it has: %s", p.title(kind, name), generation, p.Expand(want), strings.Join(seen, "; "))
	}
}

func (p place) mentions(message string, texts []string) bool {
	for _, text := range texts {
		if !strings.Contains(message, p.Expand(text)) {
			return false
		}
	}
	return true
}

// Condition checks a condition of the current generation: its status, "True" or "False", and texts in its message.
func (p place) Condition(kind, name, conditionType string, status corev1.ConditionStatus, texts ...string) check {
	return p.anyCondition(kind, name, fmt.Sprintf("%s=%s with %q", conditionType, status, texts), func(c fleet.Condition) bool {
		return c.Type == conditionType && c.Status == status && p.mentions(c.Message, texts)
	})
}

// Ready checks that Ready is True for the current generation.
func (p place) Ready(kind, name string) check {
	return p.Condition(kind, name, "Ready", corev1.ConditionTrue)
}

// NotReady checks that Ready is False for the current generation, with all the texts in its message.
func (p place) NotReady(kind, name string, texts ...string) check {
	return p.Condition(kind, name, "Ready", corev1.ConditionFalse, texts...)
}

// Reports checks that some condition of the current generation has all the texts in its message.
func (p place) Reports(kind, name string, texts ...string) check {
	return p.anyCondition(kind, name, fmt.Sprintf("a condition with %q", texts), func(c fleet.Condition) bool {
		return p.mentions(c.Message, texts)
	})
}

// Silent checks that no condition's message has the text.
func (p place) Silent(kind, name, text string) check {
	return func() error {
		var object conditioned
		if err := p.read(kind, name, &object); err != nil {
			return err
		}
		for _, c := range object.Status.Conditions {
			if strings.Contains(c.Message, p.Expand(text)) {
				return fmt.Errorf("%s still says %s: %s", p.title(kind, name), c.Type, c.Message)
			}
		}
		return nil
	}
}

// Event checks that some Event about an object has all the texts in its type, reason or message.
func (p place) Event(kind, name string, texts ...string) check {
	return func() error {
		var seen []string
		for _, event := range p.Events(kind, name) {
			line := event.Type + " " + event.Reason + " " + event.Message
			if p.mentions(line, texts) {
				return nil
			}
			seen = append(seen, line)
		}
		return fmt.Errorf("%s has no Event with %q; it has %q", p.title(kind, name), texts, seen)
	}
}

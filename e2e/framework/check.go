package framework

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

// A Check reads once, and says what it saw if that is not what it wants.
type Check = func() error

// Expect is the usual last line of a check.
func Expect(holds bool, format string, args ...any) error {
	if holds {
		return nil
	}
	return fmt.Errorf(format, args...)
}

// Matches checks an object as its Go type.
func Matches[T any](at HasClient, name string, test func(*T) error) Check {
	return func() error {
		object, err := TryGet[T](at, name)
		if err != nil {
			return err
		}
		return test(object)
	}
}

// Title names an object in a check's complaint.
func (p Client) Title(kind, name string) string {
	namespace, name := p.Split(name)
	return fmt.Sprintf("%s: %s %s/%s", p.API.Name, kind, namespace, name)
}

// Exists checks that an object exists.
func (p Client) Exists(kind, name string) Check {
	return func() error { return p.Read(kind, name, &metav1.PartialObjectMetadata{}) }
}

// Absent checks that an object does not exist.
func (p Client) Absent(kind, name string) Check {
	return func() error {
		err := p.Exists(kind, name)()
		if apierrors.IsNotFound(err) {
			return nil
		}
		return cmp.Or(err, errors.New(p.Title(kind, name)+" exists"))
	}
}

// SameUID checks that an object was not deleted and made again.
func (p Client) SameUID(kind, name string, uid types.UID) Check {
	return p.Field(kind, name, ".metadata.uid", string(uid))
}

// Untouched checks that an object is not written or replaced from the moment of this call.
func (p Client) Untouched(kind, name string) Check {
	p.T.Helper()
	return p.Field(kind, name, ".metadata.resourceVersion", p.Meta(kind, name).ResourceVersion)
}

// Field checks what a JSONPath, such as ".status.summary.ready", prints. A missing field prints nothing.
func (p Client) Field(kind, name, path, want string) Check {
	return func() error {
		var object any
		if err := p.Read(kind, name, &object); err != nil {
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
		return Expect(got.String() == p.Expand(want), "%s has %s = %q, want %q", p.Title(kind, name), path, got.String(), p.Expand(want))
	}
}

// Data checks that a Secret or ConfigMap holds exactly these keys and values.
func (p Client) Data(kind, name string, keysAndValues ...string) Check {
	return func() error {
		got, err := p.ReadData(kind, name)
		if err != nil {
			return err
		}
		want := p.pairs(keysAndValues)
		return Expect(maps.Equal(got, want), "%s holds %q, want %q", p.Title(kind, name), got, want)
	}
}

func (p Client) ReadData(kind, name string) (map[string]string, error) {
	data := map[string]string{}
	var binary map[string][]byte
	if kind == "Secret" {
		secret, err := TryGet[corev1.Secret](p, name)
		if err != nil {
			return nil, err
		}
		binary = secret.Data
	} else {
		configMap, err := TryGet[corev1.ConfigMap](p, name)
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
func (p Client) Values(name, want string) Check {
	return func() error {
		data, err := p.ReadData("ConfigMap", name)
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
		return Expect(string(got) == string(wanted), "%s has values %s, want %s", p.Title("release", name), got, wanted)
	}
}

// Release checks the number and status of a release's last revision. Revision 0 stands for any.
func (p Client) Release(name string, revision int, status release.Status) Check {
	return func() error {
		history, err := p.API.History(p.Split(name))
		if err != nil || len(history) == 0 {
			return cmp.Or(err, errors.New(p.Title("release", name)+" does not exist"))
		}
		last := history[len(history)-1]
		return Expect(last.Info.Status == status && (revision == 0 || revision == last.Version),
			"%s is at revision %d, %s (%s); want %d, %s", p.Title("release", name), last.Version, last.Info.Status, last.Info.Description, revision, status)
	}
}

// Deployed checks that a release's last revision is this one, or any for 0, and is deployed.
func (p Client) Deployed(name string, revision int) Check {
	return p.Release(name, revision, release.StatusDeployed)
}

// NoRelease checks that Helm has no record of a release.
func (p Client) NoRelease(name string) Check {
	return func() error {
		history, err := p.API.History(p.Split(name))
		return cmp.Or(err, Expect(len(history) == 0, "%s has %d revisions", p.Title("release", name), len(history)))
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

func (p Client) anyCondition(kind, name, want string, test func(fleet.Condition) bool) Check {
	return func() error {
		var object conditioned
		if err := p.Read(kind, name, &object); err != nil {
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
		return fmt.Errorf("%s at generation %d lacks %s; it has: %s", p.Title(kind, name), generation, p.Expand(want), strings.Join(seen, "; "))
	}
}

func (p Client) Mentions(message string, texts []string) bool {
	for _, text := range texts {
		if !strings.Contains(message, p.Expand(text)) {
			return false
		}
	}
	return true
}

// Condition checks a condition of the current generation: its status, "True" or "False", and texts in its message.
func (p Client) Condition(kind, name, conditionType string, status corev1.ConditionStatus, texts ...string) Check {
	return p.anyCondition(kind, name, fmt.Sprintf("%s=%s with %q", conditionType, status, texts), func(c fleet.Condition) bool {
		return c.Type == conditionType && c.Status == status && p.Mentions(c.Message, texts)
	})
}

// Ready checks that Ready is True for the current generation.
func (p Client) Ready(kind, name string) Check {
	return p.Condition(kind, name, "Ready", corev1.ConditionTrue)
}

// NotReady checks that Ready is False for the current generation, with all the texts in its message.
func (p Client) NotReady(kind, name string, texts ...string) Check {
	return p.Condition(kind, name, "Ready", corev1.ConditionFalse, texts...)
}

// Reports checks that some condition of the current generation has all the texts in its message.
func (p Client) Reports(kind, name string, texts ...string) Check {
	return p.anyCondition(kind, name, fmt.Sprintf("a condition with %q", texts), func(c fleet.Condition) bool {
		return p.Mentions(c.Message, texts)
	})
}

// Silent checks that no condition's message has the text.
func (p Client) Silent(kind, name, text string) Check {
	return func() error {
		var object conditioned
		if err := p.Read(kind, name, &object); err != nil {
			return err
		}
		for _, c := range object.Status.Conditions {
			if strings.Contains(c.Message, p.Expand(text)) {
				return fmt.Errorf("%s still says %s: %s", p.Title(kind, name), c.Type, c.Message)
			}
		}
		return nil
	}
}

// Event checks that some Event about an object has all the texts in its type, reason or message.
func (p Client) Event(kind, name string, texts ...string) Check {
	return func() error {
		var seen []string
		for _, event := range p.Events(kind, name) {
			line := event.Type + " " + event.Reason + " " + event.Message
			if p.Mentions(line, texts) {
				return nil
			}
			seen = append(seen, line)
		}
		return fmt.Errorf("%s has no Event with %q; it has %q", p.Title(kind, name), texts, seen)
	}
}

func AllOf(checks ...Check) Check {
	return func() error {
		for _, c := range checks {
			if err := c(); err != nil {
				return err
			}
		}
		return nil
	}
}

// Survives checks that an object keeps the UID that it has at the moment of this call.
func (p Client) Survives(kind, name string) Check {
	p.T.Helper()
	return p.SameUID(kind, name, p.UID(kind, name))
}

// Replaced checks that an object exists with another UID than at the moment of this call.
func (p Client) Replaced(kind, name string) Check {
	p.T.Helper()
	same := p.Survives(kind, name)
	return AllOf(func() error { return Expect(same() != nil, "%s was not recreated", p.Title(kind, name)) }, p.Exists(kind, name))
}

// Revisions checks a release's whole history, as in "1:superseded 2:deployed".
func (p Client) Revisions(name, want string) Check {
	return func() error {
		history, err := p.API.History(p.Split(name))
		var got []string
		for _, revision := range history {
			got = append(got, fmt.Sprintf("%d:%s", revision.Version, revision.Info.Status))
		}
		return cmp.Or(err, Expect(strings.Join(got, " ") == want, "%s has the history %q, want %q", p.Title("release", name), got, want))
	}
}

// LacksCondition checks that a condition is absent, not merely harmless.
func (w *Workspace) LacksCondition(kind, name, conditionType string) Check {
	return w.Field(kind, name, `.status.conditions[?(@.type=="`+conditionType+`")].type`, "")
}

func (w *Workspace) Finalizers(kind, name, want string) Check {
	return w.Field(kind, name, ".metadata.finalizers", want)
}

// WarnedTimes checks how many Warning Events an object has had, repeats included.
func (w *Workspace) WarnedTimes(kind, name string, want int32) Check {
	return func() error {
		var count int32
		var messages []string
		for _, event := range w.Events(kind, name) {
			if event.Type == corev1.EventTypeWarning {
				count, messages = count+max(event.Count, 1), append(messages, event.Message)
			}
		}
		return Expect(count == want, "%s has had %d Warning Events, want %d: %q", w.Title(kind, name), count, want, messages)
	}
}

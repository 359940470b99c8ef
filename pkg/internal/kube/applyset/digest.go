package applyset

import (
	"bufio"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"reflect"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/json"
)

// digest stands for an object's content. It is keyed, so that one in Wrangler's debug log cannot be used to guess
// a Secret's data. Digests are never stored, so each process can have a key of its own.
type digest [sha256.Size]byte

var digestKey = []byte(rand.Text())

// digests returns the digest of a live member, and the one that it would have after a write.
func (m marks) digests(live Object, member Member, last lastWrite) (current, desired digest) {
	current = liveDigest(live)
	if last.accepted && live.GetDeletionTimestamp() == nil &&
		last.declared == declarationDigest(member) && last.deviation == m.deviation(live, member) {
		// Admission changes every write in the same way, so another write would leave what is there.
		return current, current
	}
	return current, m.desiredDigest(live, member)
}

func liveDigest(live Object) digest {
	deleting := live.GetDeletionTimestamp() != nil
	return digestOf(deleting, metadata{live.GetLabels(), live.GetAnnotations(), live.GetFinalizers()}, content(live))
}

// desiredDigest is the liveDigest that live has once member is merged into it.
func (m marks) desiredDigest(live Object, member Member) digest {
	return digestOf(false, m.mergedMetadata(live, member), content(member.Object))
}

// declarationDigest tells one declaration of a member from the next, whatever the live object is.
func declarationDigest(member Member) digest {
	// Typed objects always encode.
	encoded, _ := json.Marshal(member.Object)
	return digestOf(encoded)
}

// deviation returns a digest of the ways in which live differs from the member. It is zero if there are none.
func (m marks) deviation(live Object, member Member) digest {
	want := m.mergedMetadata(live, member)
	labels, annotations := differing(live.GetLabels(), want.labels), differing(live.GetAnnotations(), want.annotations)
	sameFinalizers, liveContent := slices.Equal(live.GetFinalizers(), want.finalizers), digestOf(content(live))
	if len(labels)+len(annotations) == 0 && sameFinalizers && liveContent == digestOf(content(member.Object)) {
		return digest{}
	}
	return digestOf(labels, annotations, sameFinalizers, liveContent[:])
}

// differing returns live's value, or nil, for each key in which it differs from want.
func differing(live, want map[string]string) map[string]*string {
	result := map[string]*string{}
	for key := range want {
		if _, found := live[key]; !found {
			result[key] = nil
		}
	}
	for key, value := range live {
		if wanted, found := want[key]; !found || wanted != value {
			result[key] = &value
		}
	}
	return result
}

// digestOf returns the same digest for values that the API server stores alike.
func digestOf(parts ...any) digest {
	mac := hmac.New(sha256.New, digestKey)
	w := bufio.NewWriterSize(mac, 512)
	for _, part := range parts {
		encode(w, reflect.ValueOf(part))
	}
	// Writing to a hash never fails.
	_ = w.Flush()
	return digest(mac.Sum(nil))
}

// encode writes v in a canonical form. JSON would not do: it tells an empty map or slice
// from a missing one, and keeps the key order and spacing of free-form JSON, which the API server rewrites.
func encode(w *bufio.Writer, v reflect.Value) {
	number := func(n int64) { _, _ = w.Write(binary.AppendVarint(w.AvailableBuffer(), n)) }
	switch kind := v.Kind(); {
	case kind != reflect.Struct && v.IsZero():
		number(0)
	case kind == reflect.Bool:
		number(1)
	case v.CanInt():
		number(v.Int())
	case kind == reflect.String:
		number(int64(v.Len()))
		_, _ = w.WriteString(v.String())
	case kind == reflect.Pointer || kind == reflect.Interface:
		number(1)
		encode(w, v.Elem())
	case kind == reflect.Slice && v.Type().Elem().Kind() == reflect.Uint8:
		number(int64(v.Len()))
		_, _ = w.Write(v.Bytes())
	case kind == reflect.Slice:
		number(int64(v.Len()))
		for i := range v.Len() {
			encode(w, v.Index(i))
		}
	case kind == reflect.Map:
		number(int64(v.Len()))
		keys := v.MapKeys()
		slices.SortFunc(keys, func(a, b reflect.Value) int { return strings.Compare(a.String(), b.String()) })
		for _, key := range keys {
			encode(w, key)
			encode(w, v.MapIndex(key))
		}
	case v.Type() == reflect.TypeFor[apiextensionsv1.JSON]():
		encode(w, reflect.ValueOf(canonicalJSON(v.Interface().(apiextensionsv1.JSON).Raw)))
	case v.Type() == reflect.TypeFor[metav1.Time]():
		number(v.Interface().(metav1.Time).Unix())
	case kind == reflect.Struct:
		for i := range v.NumField() {
			encode(w, v.Field(i))
		}
	default:
		encode(w, reflect.ValueOf(fmt.Sprint(v)))
	}
}

func canonicalJSON(raw []byte) []byte {
	var value any
	if json.Unmarshal(raw, &value) != nil {
		return raw
	}
	// What has been decoded always encodes.
	canonical, _ := json.Marshal(value)
	return canonical
}

package desired

import (
	"strings"
	"testing"
)

func TestStorageReferences(t *testing.T) {
	for given, want := range map[string]string{
		"host/a": "oci://host/a", "oci://host:5000/a/b/\n": "oci://host:5000/a/b", "host": "oci://host",
		"\ufeffhost/a\r\n": "oci://host/a",
		"":                 "", "https://host/a": "", "user:hush@host/a": "", "host/a:tag": "", "host/A": "", "host/a?hush": "", "host/a#x": "",
	} {
		s, err := NewStorage(map[string][]byte{KeyReference: []byte(given)})
		if want == "" && (err == nil || strings.Contains(err.Error(), "hush")) || want != "" && (err != nil || s.Reference != want) {
			t.Errorf("%q gives %+v, %v; want %q", given, s, err, want)
		}
	}
}

func TestClustersGetOnlyWhatTheyPullWith(t *testing.T) {
	data := map[string][]byte{KeyReference: []byte("host"), KeyUsername: []byte("u"), KeyPassword: []byte("p"), "other": []byte("x")}
	if s, err := NewStorage(data); err != nil || !s.SharesPushLogin() || len(s.forPulling()) != 3 {
		t.Errorf("with one login: %+v, %v", s, err)
	}
	data[KeyAgentUsername] = []byte("a")
	if _, err := NewStorage(data); err == nil {
		t.Error("half a login is accepted")
	}
	data[KeyAgentPassword] = []byte("b")
	if s, err := NewStorage(data); err != nil || s.forPulling()[KeyPassword] != nil || s.forPulling()[KeyAgentPassword] == nil {
		t.Errorf("with two logins: %+v, %v", s, err)
	}
}

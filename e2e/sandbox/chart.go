package sandbox

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
)

// A Chart is a Helm chart in memory.
type Chart struct {
	Name, Version string
	// Files maps paths, such as "templates/a.yaml", to content. Chart.yaml is supplied unless it is here.
	Files map[string]string
}

// App returns a chart that serves most tests. It always makes a ConfigMap named
// after the release, whose key "version" is the chart's version, and whose key
// "values" is the final values in JSON. Two values add to that:
//
//	workload: ready | unready | failed   a Deployment named after the release, in that State
//	objects: [...]                       further manifests, as maps or strings, run through tpl
func App(name, version string) Chart {
	return Chart{Name: name, Version: version, Files: map[string]string{
		"templates/configmap.yaml": `apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data:
  version: {{ .Chart.Version | quote }}
  values: {{ toJson .Values | quote }}
`,
		"templates/deployment.yaml": `{{- with .Values.workload }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $.Release.Name }}
  annotations:
    ` + StateAnnotation + `: {{ . | quote }}
spec:
  selector:
    matchLabels: {app: {{ $.Release.Name | quote }}}
  template:
    metadata:
      labels: {app: {{ $.Release.Name | quote }}}
    spec:
      containers:
        - {name: app, image: "example.invalid/app:{{ $.Chart.Version }}"}
{{- end }}
`,
		"templates/objects.yaml": `{{- range .Values.objects }}
---
{{ if kindIs "string" . }}{{ tpl . $ }}{{ else }}{{ tpl (toYaml .) $ }}{{ end }}
{{- end }}
`,
	}}
}

// With returns a copy of the chart with one file added or replaced.
func (c Chart) With(path, content string) Chart {
	files := map[string]string{}
	maps.Copy(files, c.Files)
	files[path] = content
	c.Files = files
	return c
}

// FileName is the name that `helm package` gives the chart's archive.
func (c Chart) FileName() string { return c.Name + "-" + c.Version + ".tgz" }

// Archive packs the chart. Equal charts give equal bytes.
func (c Chart) Archive() []byte {
	if _, ok := c.Files["Chart.yaml"]; !ok {
		c = c.With("Chart.yaml", fmt.Sprintf("apiVersion: v2\nname: %s\nversion: %q\n", c.Name, c.Version))
	}
	var archive bytes.Buffer
	compressed := gzip.NewWriter(&archive)
	files := tar.NewWriter(compressed)
	for _, path := range slices.Sorted(maps.Keys(c.Files)) {
		// The writers fail only if the buffer does, and it cannot.
		_ = files.WriteHeader(&tar.Header{Name: c.Name + "/" + path, Mode: 0o644, Size: int64(len(c.Files[path]))})
		_, _ = files.Write([]byte(c.Files[path]))
	}
	_ = files.Close()
	_ = compressed.Close()
	return archive.Bytes()
}

func digest(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

package main

import (
	"fmt"
	"strings"

	"github.com/drover-io/drover/e2e/sandbox"
)

const chartName = "load"

// smallObjects is a ConfigMap, a Service and a Deployment. The value "message" is in two of them.
const smallObjects = `apiVersion: v1
kind: ConfigMap
metadata: {name: "{{ .Release.Name }}"}
data: {message: "{{ .Values.message }}"}
---
apiVersion: v1
kind: Service
metadata: {name: "{{ .Release.Name }}"}
spec:
  selector: {app: "{{ .Release.Name }}"}
  ports: [{name: http, port: 80, targetPort: 8080}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: "{{ .Release.Name }}"}
spec:
  replicas: 1
  selector: {matchLabels: {app: "{{ .Release.Name }}"}}
  template:
    metadata: {labels: {app: "{{ .Release.Name }}"}}
    spec:
      containers:
        - name: app
          image: registry.example.com/app:1.0.0
          ports: [{containerPort: 8080}]
          env: [{name: MESSAGE, value: "{{ .Values.message }}"}]
          envFrom: [{secretRef: {name: login}}]
`

func smallChart() sandbox.Chart {
	return sandbox.Chart{Name: chartName, Version: "1.0.0", Files: map[string]string{
		"values.yaml":            "message: none\n",
		"templates/objects.yaml": smallObjects,
	}}
}

// largeChart has 200 objects, and 2 MB of definitions in its crds directory.
func largeChart() sandbox.Chart {
	chart := smallChart().With("templates/more.yaml", `{{- range until 197 }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: "{{ $.Release.Name }}-{{ . }}"}
data: {message: "{{ $.Values.message }}"}
{{- end }}`)
	for n := range 10 {
		var crd strings.Builder
		fmt.Fprintf(&crd, `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widget%[1]ds.bench.example.com}
spec:
  group: bench.example.com
  scope: Namespaced
  names: {kind: Widget%[1]d, plural: widget%[1]ds}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
`, n)
		for field := 0; crd.Len() < 200_000; field++ {
			fmt.Fprintf(&crd, "            field%d:\n              type: string\n              description: %s\n",
				field, strings.Repeat(fmt.Sprintf("Setting %d of widget %d. ", field, n), 8))
		}
		chart = chart.With(fmt.Sprintf("crds/widget%d.yaml", n), crd.String())
	}
	return chart
}

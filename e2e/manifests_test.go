package e2e

import (
	"fmt"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/sandbox"
)

func configMapYAML(name, value string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {key: %q}}", name, value)
}

func clusterRoleYAML(name, verb string) string {
	return fmt.Sprintf("{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: %s}, rules: [{apiGroups: [''], resources: [pods], verbs: [%s]}]}", name, verb)
}

func jobYAML(name, image, annotations string) string {
	return fmt.Sprintf(`{apiVersion: batch/v1, kind: Job, metadata: {name: %s, annotations: {%s}},
spec: {template: {spec: {restartPolicy: Never, containers: [{name: job, image: %s}]}}}}`, name, annotations, image)
}

// hookYAML is a Job that runs on the events and ends in the given state.
func hookYAML(name, events string, state sandbox.State) string {
	return jobYAML(name, "hook", fmt.Sprintf("helm.sh/hook: %q, %s: %s", events, sandbox.StateAnnotation, state))
}

// workloadYAML is a Deployment or StatefulSet that selects app=selector, with more fields in its spec.
func workloadYAML(kind, name, selector, more string) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: %s, metadata: {name: %s}, spec: {selector: {matchLabels: {app: %s}},
template: {metadata: {labels: {app: %[3]s}}, spec: {containers: [{name: app, image: app}]}}, %s}}`, kind, name, selector, more)
}

// widgetCRD defines Widget in group $NS.example.com, with the given properties in its spec.
func widgetCRD(w *framework.Workspace, scope, properties string) string {
	return w.Expand(fmt.Sprintf(`apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.$NS.example.com}
spec:
  group: $NS.example.com
  scope: %s
  names: {kind: Widget, plural: widgets}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec: {type: object, properties: {%s}}
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
`, scope, properties))
}

func widgetYAML(name, spec string) string {
	return fmt.Sprintf("{apiVersion: $NS.example.com/v1, kind: Widget, metadata: {name: %s}, spec: {%s}}", name, spec)
}

// invalidService passes Helm, and the API server refuses it.
const invalidService = "{apiVersion: v1, kind: Service, metadata: {name: broken}, spec: {ports: [{port: 99999}]}}"

const inNS = "defaultNamespace: $NS\n"

// withChart adds the sandbox's App chart to files, under dir.
func withChart(files framework.GitFiles, dir string) framework.GitFiles {
	files[dir+"/Chart.yaml"] = "apiVersion: v2\nname: local\nversion: 0.1.0\n"
	for name, content := range sandbox.App("local", "0.1.0").Files {
		files[dir+"/"+name] = content
	}
	return files
}

func helmOpFile(name, spec string) string {
	return "apiVersion: fleet.cattle.io/v1alpha1\nkind: HelmOp\nmetadata: {name: " + name + "}\nspec: " + spec + "\n"
}

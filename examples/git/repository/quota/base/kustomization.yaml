resources:
  - limits.yaml

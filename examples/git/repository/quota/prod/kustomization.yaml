resources:
  - ../base
patches:
  - target: {kind: LimitRange}
    patch: |
      - {op: replace, path: /spec/limits/0/default/memory, value: 1Gi}

apiVersion: v1
kind: LimitRange
metadata:
  name: defaults
spec:
  limits:
    - type: Container
      default: {memory: 128Mi}
      defaultRequest: {memory: 128Mi}

replicas: 1
cluster: unknown
image: nginx:1.27

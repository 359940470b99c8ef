replicas: 1
cluster: unknown
image: nginx:1.27
# A Secret whose keys become environment variables.
envSecret: ""

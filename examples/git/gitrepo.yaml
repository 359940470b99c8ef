# Deploys the folder "repository", once you have pushed its content to a Git repository of your own.
# It gives the Bundles shop-quota, shop-settings and shop-web.
apiVersion: fleet.cattle.io/v1alpha1
kind: GitRepo
metadata:
  name: shop
  namespace: fleet-default
spec:
  repo: https://git.example.com/team/shop.git
  branch: master
  targets:
    - clusterSelector: {}
---
# Production clusters get this Secret; see repository/web/fleet.yaml.
apiVersion: v1
kind: Secret
metadata:
  name: payment-key
  namespace: fleet-default
stringData:
  key: change-me

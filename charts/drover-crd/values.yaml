# The APIs to define. Turning one off leaves its definitions, and every object, in the cluster.
controllers:
  # fleet.cattle.io, and drover.io for Rotations and Notifiers
  fleet: true
  # helm.cattle.io. Turn it off where k3s, RKE2 or helm-controller keeps serving HelmCharts.
  helmchart: true

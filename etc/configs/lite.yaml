# A lite: it holds tables and runs engines, for jobs that its master schedules.
mode: lite
domainID: alice

# The line that `sotto peer invite alice --lite` prints on the master. It is a secret until used.
#join: INVITATION

# What replicas may reserve. Each is detected from the host and the cgroup if left out.
capacity:
  cpu: 4
  memory: 8Gi

# An autonomy node that its partners dial. `sotto init` prints every setting.
mode: autonomy
domainID: alice

# The one port that peers need, and the address that invitations give them.
listen: 0.0.0.0:1080
advertise: alice.example:1080

# What replicas may reserve. Each is detected from the host and the cgroup if left out.
capacity:
  cpu: 4
  memory: 8Gi

logLevel: info
logrotate:
  maxFiles: 5
  maxFileSizeMB: 64

# An autonomy node that its partners dial. `sotto init` prints every setting.
mode: autonomy
domainID: alice

# The one port that peers need, and the address that invitations give them.
listen: 0.0.0.0:1080
advertise: alice.example:1080

logLevel: info
logrotate:
  maxFiles: 5
  maxFileSizeMB: 64

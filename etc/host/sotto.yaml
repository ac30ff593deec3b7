# The settings of sotto.service. `man sotto` lists them all, and share/doc/sotto/examples/configs
# has a sample for each mode. After a change: systemctl restart sotto

# The first start needs these two, and they cannot be changed afterwards.
#mode: autonomy
#domainID: alice

# The one port that peers need, and the address that invitations give them.
#listen: 0.0.0.0:1080
#advertise: alice.example:1080

# `systemctl reload sotto` is enough for this one.
#logLevel: info

# A master: it schedules the jobs of its lites, and holds no tables.
mode: master
domainID: hub

# The one port that lites and partners need, and the address that invitations give them.
listen: 0.0.0.0:1080
advertise: hub.example:1080

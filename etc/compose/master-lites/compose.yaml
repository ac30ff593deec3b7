# A master and two lites on one host, from the image `sotto`. docs/deploy.md shows how to enrol them.
# A real party keeps only its own service, publishes port 1080, and advertises its host's name.
x-node: &node
  image: sotto
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: [no-new-privileges]

services:
  hub:
    <<: *node
    command: start --mode master --domain hub --advertise hub:1080
    volumes: ["hub:/var/lib/sotto"]
  alice:
    <<: *node
    command: start --mode lite --domain alice --advertise alice:1080
    volumes: ["alice:/var/lib/sotto"]
  bob:
    <<: *node
    command: start --mode lite --domain bob --advertise bob:1080
    volumes: ["bob:/var/lib/sotto"]

volumes:
  hub:
  alice:
  bob:

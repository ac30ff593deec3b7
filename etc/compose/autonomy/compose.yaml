# Two autonomy nodes on one host, from the image `sotto`. docs/deploy.md shows how to pair them.
# A real party keeps only its own service, publishes port 1080, and advertises its host's name.
x-node: &node
  image: sotto
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: [no-new-privileges]

services:
  alice:
    <<: *node
    command: start --mode autonomy --domain alice --advertise alice:1080
    volumes: ["alice:/var/lib/sotto"]
  bob:
    <<: *node
    command: start --mode autonomy --domain bob --advertise bob:1080
    volumes: ["bob:/var/lib/sotto"]

volumes:
  alice:
  bob:

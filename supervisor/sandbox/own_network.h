/* Sets up the new network namespace that this process is in. It has no route to anywhere else. */
#pragma once

#include "supervisor/sandbox/pod.h"

/* Brings up loopback and, if the pod has a gateway, opens what struct pod_network holds. */
int own_network_open(const struct pod_spec *spec, struct pod_network *out, struct error *err);
/* A TUN device, or else a tapped veth, with this address, in host order, on a /16. */
int own_network_add_device(uint32_t address, int *out_fd, struct error *err);

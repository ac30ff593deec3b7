/* A network device for those who may not open /dev/net/tun. All of it is in the caller's namespace.
 */
#pragma once

#include "runtime/base/error.h"

/*
 * Makes `device`, and a `peer` whose only use is to be tapped. Both are left down, with the same
 * hardware address: so neither needs ARP, and a packet sent to the peer's address reaches `device`.
 */
int veth_create(const char *device, const char *peer, int mtu, struct error *err);
/* Once `peer` is up: a packet socket that reads the IPv4 packets which the device sends. */
int veth_tap(const char *peer, int *out_fd, struct error *err);

/* The loopback ports that are a pod's own: those that it was given, and the last that it took. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>

#include "supervisor/sandbox/broker.h"

#define OWN_PORTS_MAX_TAKEN 128

struct own_ports;

struct own_ports *own_ports_new(const struct broker_spec *spec);
/* Accepts NULL. */
void own_ports_free(struct own_ports *ports);

bool own_ports_may_bind(const struct own_ports *ports, int port);
bool own_ports_may_dial(const struct own_ports *ports, int port);

/* A free port, or a negated errno. We hold it, so that no stranger is found there later. */
int own_ports_take(struct own_ports *ports);
/* Ignores a port that was not taken. */
void own_ports_give_back(struct own_ports *ports, int port);

struct sockaddr_in loopback_at(int port);

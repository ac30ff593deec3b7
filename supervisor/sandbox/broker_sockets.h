/*
 * A pod's sockets: TCP on loopback, and Unix streams within its home. A container denies us the
 * descriptors of another process, so we make each socket, and keep a copy until it has connected
 * or listens.
 */
#pragma once

#include "supervisor/sandbox/broker.h"
#include "supervisor/sandbox/plea.h"

/* Past this many that neither connect nor listen, the oldest can no longer do so. */
#define SOCKETS_MAX_FRESH 256

struct sockets;

/* Borrows `home`, as plea_open_within takes it, and the epoll, whose events from here carry -1. */
struct sockets *sockets_new(const struct broker_spec *spec, const char *home, int epoll_fd);
/* Accepts NULL. */
void sockets_free(struct sockets *sockets);

/* ENOSYS for a call of another kind. */
int sockets_judge(struct sockets *sockets, const struct plea *plea);
/* After such an event: answers those who waited for a connection. */
void sockets_catch_up(struct sockets *sockets);

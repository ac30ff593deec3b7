/*
 * For a pod that shares the host: answers the system calls that its filter cannot judge. It makes,
 * binds and connects the pod's sockets, on loopback or in its home; keeps signals and scheduling
 * within the pod; and changes modes and times within its home. It runs in the keeper, which must be
 * a subreaper: the pod is the keeper's descendants. It takes over SIGALRM and ITIMER_REAL.
 */
#pragma once

#include "runtime/base/error.h"

/* Borrowed for the call. */
struct broker_spec {
    int gateway_port; /* 0 for none */
    const int *ports; /* the pod's own, each held by a socket bound with SO_REUSEADDR */
    size_t port_count;
    const char *home; /* NULL for none */
};

struct broker;

int broker_new(const struct broker_spec *spec, struct broker **out, struct error *err);
/* Accepts NULL. */
void broker_free(struct broker *broker);
DEFINE_RELEASE(broker)

/*
 * In a child of the keeper, straight after filter_load, and while it still has the keeper's
 * descriptors, which are close-on-exec. It must have no capability, and lead a session. Takes
 * `listener_fd`.
 */
int broker_enlist(const struct broker *broker, int listener_fd, struct error *err);

/*
 * When this is readable, call broker_serve. It answers a few calls, none of which takes more than a
 * few milliseconds, or one look at each of the pod's processes.
 */
int broker_fd(const struct broker *broker);
void broker_serve(struct broker *broker);

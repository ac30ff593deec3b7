/* The startup, readiness and liveness probes of one run of one container, as Kubernetes has them.
 */
#pragma once

#include "supervisor/sandbox/pod.h"

/* All of it outlives the prober. */
struct prober_spec {
    struct loop *loop;
    struct pod *pod;
    const json_t *container;
    const json_t *ports;                /* the pod's: name to number */
    const struct program_spec *program; /* the container's, with `beside` set, for exec probes */

    /* `why` is NULL when it becomes ready. With no probe that holds it back, that is at once. */
    void (*on_readiness)(void *arg, const char *why);
    /* The startup or the liveness probe has failed for good. This may free the prober. */
    void (*on_dead)(void *arg, const char *why, int64_t grace_ms);
    void *arg;
};

struct prober;

/* Callbacks come from the loop. */
struct prober *prober_new(const struct prober_spec *spec);
/* Accepts NULL. */
void prober_free(struct prober *prober);

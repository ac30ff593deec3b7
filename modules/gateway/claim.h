/*
 * What a worker says of one of its replicas, and whether its home believes it. The home decides
 * from its own store alone: both machines have their jobs from a master that neither fully trusts.
 */
#pragma once

#include "runtime/resource/cluster.h"

/* On the worker, for a member of a task's mesh. */
json_t *claim_new(const struct docs *live, const json_t *mesh, uint32_t address);

/* On the home. `claim` is untrusted; this gives its known fields, or NULL if one is unsound. */
json_t *claim_parse(const uint8_t *bytes, size_t length);

/*
 * Whether that worker may have a member in the task now. ERROR_UNAVAILABLE while the home has not
 * come so far with the job, ERROR_NOT_FOUND once the task is over, and else ERROR_REFUSED.
 */
int claim_check(const struct docs *live, const char *domain, const char *worker,
                const json_t *claim, struct error *err);

/* The replica, as the home's own copy of the app has it. A zeroed struct is empty. */
struct claimed {
    struct member_spec spec; /* its mesh, ports and address */
    json_t *mesh;
    struct member_port *ports;
    struct host_label *services;
};

/* After claim_check, for a member that is to join. Fails with ERROR_REFUSED. */
int claim_resolve(const struct docs *live, const char *domain, const json_t *claim,
                  struct claimed *out, struct error *err);
void claimed_release(struct claimed *claimed);

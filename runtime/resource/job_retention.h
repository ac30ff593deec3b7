/* How long a node keeps its own copy of a finished job, and what that leaves. Nobody is told. */
#pragma once

#include "runtime/module/expiry.h"

/* Far longer than a source goes on with a job of which a party says nothing. */
#define TOMBSTONE_KEPT_MS (90 * DAY_MS)
/* For so long after its end, a job stays for as long as a peer has not got our last word on it. */
#define UNDELIVERED_KEPT_MS (90 * DAY_MS)

extern const struct expiry_rules job_expiry_rules, tombstone_expiry_rules;

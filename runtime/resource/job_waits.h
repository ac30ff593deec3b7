/*
 * What an open job is waiting for, as far as this node knows. The controller enforces the very
 * deadlines that users are shown.
 */
#pragma once

#include "runtime/base/clock.h"
#include "runtime/resource/job.h"

#define DELIVERY_TIMEOUT_MS (5 * MINUTE_MS)
#define APPROVAL_TIMEOUT_MS (7 * DAY_MS)
#define ROOM_TIMEOUT_MS (5 * MINUTE_MS)
#define LINK_TIMEOUT_MS MINUTE_MS

/*
 * An array of {"for", "party", "task", "since_ms", "until_ms", "cause"}. "for" is delivery,
 * approval, room or link; "cause" is what the job fails with at the deadline.
 */
json_t *job_waits(const struct docs *live, const json_t *job, const char *domain);

/* When the link to a peer went down; 0 while it is up, or has no route yet. */
int64_t link_down_since_ms(const struct docs *live, const char *peer);

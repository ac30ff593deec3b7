/* A job as job/show describes it, put into words. */
#pragma once

#include "cmd/client.h"

/* What follows "the job", as in "awaits approval by bob". */
void job_view_append_wait(struct buf *out, const json_t *wait);
/* The job's state and cause, and the full text if the failure is this node's own. */
void job_view_append_outcome(struct buf *out, const json_t *view);

/*
 * Shows progress on stderr until the job ends, `timeout_ms` passes (0 for never) or an interrupt
 * comes. `*out` is the last view.
 */
int job_follow(struct client *client, const char *id, int64_t timeout_ms, json_t **out,
               struct error *err);

/* A job as job/show describes it, put into words. */
#pragma once

#include "runtime/base/json.h"

/* What follows "the job", as in "awaits approval by bob". */
void job_view_append_wait(struct buf *out, const json_t *wait);
/* The same, and then since when and until when. */
void job_view_append_timed_wait(struct buf *out, const json_t *wait);
/* The job's state and cause, and the full text if the failure is this node's own. */
void job_view_append_outcome(struct buf *out, const json_t *view);
/* A task's phase, with the party and the cause if it has failed. */
void job_view_append_phase(struct buf *out, const json_t *task);
/* The entry of `tasks` with this alias, or NULL. */
json_t *job_view_task(const json_t *view, const char *alias);

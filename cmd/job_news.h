/* What has changed in a job from one view to the next. */
#pragma once

#include "runtime/base/json.h"

/* A wait that is over sooner is not worth a line of progress. */
#define WAIT_SHOWN_AFTER_MS 500

/* Start with a zeroed one. */
struct job_news {
    bool skips_short_waits;
    json_t *view;  /* the last one */
    json_t *waits; /* those that have been told */
};

/*
 * Returns an array of what is new in `view`. Each item has `time_ms`, `job_id`, `state`, a `text`
 * for people and a `change`: "state", "task" (with `task` and `phase`), or "wait" or "wait_over"
 * (with `wait`).
 */
json_t *job_news_take(struct job_news *news, json_t *view, int64_t now_ms);
void job_news_release(struct job_news *news);

/* A new item about the job's state. A summary from job/list will do for `view`. */
json_t *job_news_of_state(const json_t *view, int64_t now_ms);

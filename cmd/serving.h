/* What the serving commands share. */
#pragma once

#include "cmd/client.h"

/* Calls a route about a serving. Takes `params`, which may be NULL; so may `out`. */
int serving_call(struct client *client, const char *path, const char *id, json_t *params,
                 json_t **out, struct error *err);
/* As job_poll. */
int serving_poll(struct client *client, const char *id, int64_t deadline_ms, json_t **view,
                 struct error *err);

/* "DOMAIN[ as ROLE]: 1 of 2 available, 1 updated[; what keeps it back]" */
void serving_append_status(struct buf *out, const json_t *status);
void serving_print_outlet(FILE *to, const json_t *outlet);

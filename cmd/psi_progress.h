#pragma once

#include "cmd/client.h"

/*
 * Shows the progress of a job of one task on stderr, until it ends, `timeout_ms` passes (0 for
 * never) or an interrupt comes. `*out` is the last view.
 */
int psi_follow(struct client *client, const char *id, int64_t timeout_ms, json_t **out,
               struct error *err);

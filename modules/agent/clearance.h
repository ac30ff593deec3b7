/*
 * The last check before an engine is given a table. The order to start comes from another process,
 * and at a time that the initiator chooses, so the agent looks at the consent again itself.
 */
#pragma once

#include "runtime/resource/app.h"
#include "runtime/resource/cause.h"
#include "runtime/store/round.h"

/* Borrows from the round, but for `run`. Zeroed, it holds nothing. */
struct clearance {
    const json_t *job;
    const char *alias;
    const struct app *app;
    struct app_run run;
    const struct doc *table;
};

void clearance_gather(const struct round *round, const struct doc *assignment, struct query *query);
/* CAUSE_NONE if the task may start. */
enum cause clearance_check(const struct round *round, const struct doc *assignment,
                           struct clearance *out, struct error *err);
void clearance_release(struct clearance *clearance);

/*
 * The last check before an engine is started. The order to start comes from another process or
 * from a master, and at a time that the initiator chooses, so the agent looks at the consent
 * itself.
 */
#pragma once

#include "runtime/resource/app.h"
#include "runtime/resource/demand.h"
#include "runtime/store/round.h"

/* Borrows from the round, but for `run`. Zeroed, it holds nothing. */
struct clearance {
    const json_t *job, *task, *party, *assignment;
    const struct docs *tables;
    struct role_demand demand; /* has the template of an app */
    const struct app *app;     /* NULL unless it is built in */
    struct app_run run;        /* of a built-in app */
};

void clearance_gather(const struct round *round, const struct doc *assignment, struct query *query);
/* CAUSE_NONE if the replica may start. */
enum cause clearance_check(const struct round *round, const struct doc *assignment,
                           struct clearance *out, struct error *err);
void clearance_release(struct clearance *clearance);

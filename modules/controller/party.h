/* What every party does for a job, the initiator too: it keeps its assignments, and reports. */
#pragma once

#include "runtime/resource/job.h"
#include "runtime/store/round.h"

/* Makes, starts and stops this domain's assignments as the job says, if we have consented to it. */
void party_direct(struct round *round, const json_t *job);

/* Brings our report up to date. Returns the new one, borrowed, or NULL if nothing has changed. */
const json_t *party_report(struct round *round, const json_t *job);

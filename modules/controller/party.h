/* What a control plane does for the parties that it serves: it keeps their assignments. */
#pragma once

#include "runtime/resource/job.h"
#include "runtime/store/round.h"

/* Makes, starts and stops them as the job says, for each party whose report gives its consent. */
void party_direct(struct round *round, const json_t *job, const json_t *reports);

/* What becomes of a job that has ended. */
#pragma once

#include "runtime/store/round.h"

/* A peer needs nobody's leave to propose jobs, so only so many of those that had none are kept. */
#define UNCONSENTED_KEPT_MAX 200
#define UNCONSENTED_KEPT_MAX_BYTES (4 * 1024 * 1024)

/* Takes the job out of memory, once our engines have ended too. Undelivered messages stay. */
void archive_job(struct round *round, const struct doc *job);

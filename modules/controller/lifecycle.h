/* The one place that decides a job's state, at its authority. */
#pragma once

#include "runtime/resource/job.h"
#include "runtime/store/round.h"

/*
 * Moves `job`, a job_copy, as far as the time and the reports allow, and records what it then waits
 * for. `reports` is an object from speaker to report.
 */
void lifecycle_advance(struct round *round, json_t *job, const json_t *reports);

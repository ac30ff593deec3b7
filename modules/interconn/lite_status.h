/*
 * What a lite's machine tells its master about a job: its owner's order, the states of the replicas
 * that were placed on it and, if it is the domain's home, the domain's consent. The master keeps
 * these as the documents that an autonomy node writes for itself, so its controller is the same.
 */
#pragma once

#include "runtime/resource/job_file.h"

/* The round's key is the machine. */
enum cause lite_status_take(struct round *round, struct job_file *file, const json_t *message,
                            struct error *why);
/* The machine has refused the job, and so runs none of it. */
void lite_status_refused(struct round *round, struct job_file *file, enum cause cause);

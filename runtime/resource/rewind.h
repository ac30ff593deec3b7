/*
 * Makes the documents of a backup fit to run. The node may have gone on after the backup, and its
 * peers remember that, but it does not. So whatever it numbers leaps past all that they can have
 * seen, and no job that was under way goes on: its engines may have run already.
 */
#pragma once

#include "runtime/resource/job_file.h"

#define REWIND_REASON "its node was restored from a backup"

/* A job that has not been put away is cancelled, by an order in the owner's name. */
void rewind_live_job(struct round *round, const struct job_file *file);
/* An archived job that has failed stays so, and can still be restarted. */
void rewind_failed_job(struct round *round, const struct job_file *file);
void rewind_serving(struct round *round, const struct doc *serving);

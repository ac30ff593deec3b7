/* A job as its users see it. docs/api.md lists the fields. */
#pragma once

#include "runtime/resource/job_file.h"

json_t *job_summarise(const json_t *job);
/* The summary, with the job's waits and this node's part in it. */
json_t *job_view(const struct round *round, const struct job_file *file);
/* Rises with every change to the job or to a part of it. */
int64_t job_view_revision(const struct job_file *file);

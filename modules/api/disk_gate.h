/* Refuses, before anything is written, what the disk is known to have no room for. */
#pragma once

#include "modules/api/request.h"

/* How large a file is that comes in chunks, if its sender knows. */
#define API_SIZE_HEADER "sotto-size"

/* For a route that takes a file, which is bound for `folder`. `who` is as for disk_check. */
int disk_gate_file(const struct api_request *request, const char *folder, const char *who,
                   struct error *err);

/* Asks for the tables that a job, as it was submitted, reads here. */
void disk_gate_gather(const struct api_request *request, struct query *query);
/* Refuses a job whose tasks here cannot fit, and adds to `warnings` for those that may not. */
int disk_gate_job(const struct api_request *request, const json_t *job, json_t *warnings,
                  struct error *err);

/* What a job asks for: a CreateJobRequest, with each party's inputs and outputs declared. */
#pragma once

#include "runtime/base/json.h"

#define JOB_SPEC_MAX_BYTES (256 * 1024)
#define JOB_MAX_TASKS 128
#define JOB_MAX_PARTIES 32
#define PARTY_MAX_TABLES 32
#define INPUT_MAX_COLUMNS 4096

/*
 * Checks a request, from our own user or from a peer, and builds the form that is stored: known
 * fields only, defaults filled in. Everything below trusts that form. Messages name the place, as
 * in `tasks[0]: parties[1]: domain is missing`.
 */
int job_spec_parse(const json_t *request, json_t **out, struct error *err);

/* The initiator and every task's parties, sorted by name, each once. */
json_t *job_spec_parties(const json_t *spec);
/* NULL if there is none. */
json_t *job_spec_task(const json_t *spec, const char *alias);
json_t *task_party(const json_t *task, const char *domain);

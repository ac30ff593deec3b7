/*
 * Jobs and reports as they cross a link. Both directions copy field by field, so nothing private
 * can leave, and nothing unchecked can reach the store. Fields that we do not know are ignored.
 */
#pragma once

#include "runtime/resource/job.h"

#define MESSAGE_JOB "job"
#define MESSAGE_REPORT "report"

json_t *job_to_message(const json_t *job);
json_t *report_to_message(const json_t *job, const json_t *report);

/* Moves our copy of a job, which the caller may change, to the state that its initiator sent. */
int job_from_message(const json_t *message, json_t *job, int64_t now_ms, struct error *err);
/* The report of `domain`, which may speak only of its own tasks. */
int report_from_message(const json_t *message, const json_t *job, const char *domain, json_t **out,
                        struct error *err);

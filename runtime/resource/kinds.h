/* The kinds of document in the store. docs/architecture.md gives each one's writer and fields. */
#pragma once

#include "runtime/base/text.h"

#define KIND_INVITATION "invitation"
#define KIND_PEER "peer"
#define KIND_ROUTE "route"
#define KIND_MACHINE "machine"
#define KIND_APP "app"
#define KIND_TABLE "table"
#define KIND_GRANT "grant"
#define KIND_JOB "job"
#define KIND_UNCONSENTED "unconsented"

/* The parts of a job, whose id is their parent. */
#define KIND_ORDER "order"
#define KIND_CONSENT "consent"
#define KIND_REPORT "report"
#define KIND_ASSIGNMENT "assignment"
#define KIND_OUTBOX "outbox"

/* "JOB/NAME": the id of a report or an outbox entry (by domain) or an assignment (by task). */
struct part_id {
    char text[2 * NAME_MAX_LENGTH + 2];
};
struct part_id part_id(const char *job, const char *name);

/* Jobs, peers, tables and grants as a node would have stored them. */
#pragma once

#include "runtime/resource/job.h"
#include "tests/support/memory_store.h"

#define SAMPLE_UID "00112233445566778899aabbccddeeff"

/* A psi task in which both parties read their table "people" by its column "id". */
json_t *sample_psi_task(const char *alias, const char *initiator, const char *partner);
/* Takes `tasks`. */
json_t *sample_request(const char *id, const char *initiator, json_t *tasks);
/* The job that a valid request makes, pinned to the keys of the store's peers. Takes `request`. */
json_t *sample_job(const struct memory_store *store, json_t *request, int64_t now_ms);
/* Takes `job`. */
void sample_put_job(struct memory_store *store, json_t *job);

/* The peer's fingerprint is "key-of-DOMAIN". */
void sample_pair(struct memory_store *store, const char *domain);
/* The table "people", with the columns id, name and age. */
void sample_put_table(struct memory_store *store);
/* Lets `to` run psi on that table. `changes`, which is taken, overrides fields; it may be NULL. */
void sample_put_grant(struct memory_store *store, const char *id, const char *to, json_t *changes);

/*
 * Sets the value at a path such as "tasks/0/alias" to the JSON in `text`, in which ' stands for ".
 * A NULL `text` removes it. An index just past the end of an array appends.
 */
void sample_edit(json_t *root, const char *path, const char *text);

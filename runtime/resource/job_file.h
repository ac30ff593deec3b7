/*
 * A job with its parts, whether it is live or archived. When a job is put away, its parts are
 * folded into one history document; a restart, or any other news, brings them back.
 */
#pragma once

#include "runtime/resource/job.h"
#include "runtime/store/round.h"

/* A peer needs nobody's leave to propose jobs, so only so many of those that had none are kept. */
#define UNCONSENTED_KEPT_MAX 200
#define UNCONSENTED_KEPT_MAX_BYTES (4 * 1024 * 1024)

/* Zeroed, it holds nothing. It borrows from what it was opened on, and must not move. */
struct job_file {
    const struct doc *doc;
    const json_t *job;
    const struct docs *parts;
    bool is_damaged; /* its history has a part that makes no sense, and is left out */

    const struct doc *history;
    struct docs unfolded;
    bool claimed;
};

/* Asks for nothing if the job is live. */
void job_file_gather(const struct docs *live, const char *id, struct query *query);
/* False if there is no such job. */
bool job_file_open(struct job_file *file, const struct docs *live, const struct docs *found,
                   const char *id);
void job_file_release(struct job_file *file);

/* Each of these takes `body`, and makes the job live if it is not. */
void job_file_put_job(struct job_file *file, struct txn *txn, json_t *body);
void job_file_put_part(struct job_file *file, struct txn *txn, const char *kind, const char *name,
                       json_t *body);

/*
 * Takes a job that has ended out of memory, once its engines here have ended too: into the
 * archive, or for good if it has been deleted. Undelivered messages stay.
 */
void job_put_away(struct round *round, const struct doc *job);

/* Deletes archived jobs here alone, as if the owner of a party that is not the initiator had. */
void jobs_expire(struct round *round, const struct docs *jobs);

/* The id of what stops a late message from bringing a deleted job back. */
struct part_id job_tombstone(const char *source, const char *id, const char *uid);

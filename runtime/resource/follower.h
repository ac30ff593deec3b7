/*
 * Our copy of a job whose state is decided elsewhere. Its source cannot keep it open here for
 * ever: past a deadline of our own we give it up, as Failed. That is not final, and the source's
 * next word replaces it, so all parties still end in the same state.
 */
#pragma once

#include "runtime/resource/job_file.h"
#include "runtime/resource/job_waits.h"

/* For a running job's source while none of our work is at stake; and for a lite's master. */
#define SOURCE_AWAY_MAX_MS DAY_MS
/* Longer than any wait that the authority allows. */
#define SILENCE_MAX_MS (31 * DAY_MS)

/* The waits that are ours alone, beside those that the job's authority shows. */
json_t *follower_waits(const struct round *round, const json_t *job);
/* Gives up `job`, a job_copy, if one of them has run out, or a party is no peer any more. */
void follower_watch(struct round *round, json_t *job);
/* Whether the source has a use for news of `order`'s speaker. */
bool follower_should_report(const json_t *job, const json_t *order);

/* In the functions below, the round's key is the peer that a message came from, or went to. */

void follower_gather(const struct round *round, const json_t *message, struct query *query);
/*
 * `*out` is a copy of the job as the message has it, for the caller to add to and pass to
 * follower_store; or NULL if the message is no news. Returns why it is refused, or CAUSE_NONE.
 */
enum cause follower_read(const struct round *round, const struct job_file *file,
                         const json_t *message, json_t **out, struct error *why);
/* Takes `job`. */
void follower_store(struct round *round, struct job_file *file, json_t *job);
/* The source has refused our report, so it no longer knows the job. */
void follower_refused(struct round *round, const json_t *our_message, enum cause cause);

/*
 * Servings and their statuses as they cross a link. Both directions copy field by field, so nothing
 * private can leave, and nothing unchecked can reach the store.
 */
#pragma once

#include "runtime/mail/rules.h"
#include "runtime/serving/serving.h"

/* To a lite it goes as a "brief": an earlier release refuses that, but would never answer this. */
#define MESSAGE_SERVING "serving"
#define MESSAGE_SERVING_REPORT "serving_report"

/* Of each source, the deleted servings that a late message cannot bring back. */
#define GRAVES_MAX 256

/* These lack the `sequence`, and the first also the `spec`, which its `generation` stands for. */
json_t *serving_to_message(const struct round *round, const json_t *serving, const char *peer,
                           const json_t *statuses);
json_t *serving_to_report(const struct round *round, const json_t *serving, const json_t *statuses);
/* As txn_post. */
void serving_post(struct round *round, const char *peer, json_t *message);

/* Deletes it here, and tells its contacts to. */
void serving_remove(struct round *round, const struct doc *serving);

extern const struct mail_rules serving_mail_rules;

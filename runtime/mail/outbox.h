/*
 * Delivers the messages that rounds leave in the store, and deletes each once its peer
 * has acknowledged it. A message holds a whole document, so only the newest about a job is sent.
 */
#pragma once

#include "runtime/mail/rules.h"
#include "runtime/module/node.h"

/* To one peer at a time; half of what a peer serves, to leave room for those that timed out. */
#define DELIVERIES_IN_FLIGHT_MAX 16

struct outbox;

struct outbox *outbox_new(struct node *node, const struct mail_rules *rules);
/* These take a struct outbox, and fit destroy_fn and a module's `check`. */
void outbox_free(void *arg);
const char *outbox_check(void *arg);

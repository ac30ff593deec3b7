/* The guest's side of pairing. */
#pragma once

#include "runtime/module/node.h"

LIST_HEAD(joins, join);

/* Goes on even if the caller leaves: an invitation that has been spent must not be lost. */
void join_start(struct joins *joins, struct node *node, const char *invitation,
                struct reply *reply);
void joins_cancel(struct joins *joins);

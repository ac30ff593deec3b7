/* Takes in peers' messages. One is acknowledged only when what it says is on disk. */
#pragma once

#include "runtime/mail/rules.h"
#include "runtime/module/node.h"

struct inbox;

struct inbox *inbox_new(struct node *node, const struct mail_rules *rules);
/* A destroy_fn. */
void inbox_free(void *arg);

/* Dials a node, checks its key, and only then greets it. */
#pragma once

#include "modules/gateway/carrier.h"
#include "runtime/module/node.h"

/*
 * On success, takes `carrier` and borrows `answer`, which is no refusal; else both are NULL. The
 * approach has been freed by then.
 */
typedef void approach_done_fn(void *arg, struct carrier *carrier, const json_t *answer,
                              const struct error *err);

struct approach;

/* Takes `greeting`. `fingerprint` is the domain key that must answer. */
struct approach *approach_start(struct node *node, const struct address *address,
                                const char *fingerprint, json_t *greeting, approach_done_fn *done,
                                void *arg);
/* Whether the other side may have our greeting by now. Accepts NULL. */
bool approach_has_greeted(const struct approach *approach);
/* Accepts NULL. */
void approach_cancel(struct approach *approach);

/* Removes the logs of deleted jobs. A litter document stays until that is done, even over a crash.
 */
#pragma once

#include "modules/agent/sweeper.h"
#include "runtime/module/node.h"

struct janitor;

struct janitor *janitor_new(struct node *node, struct sweeper *sweeper);
void janitor_free(struct janitor *janitor);

#pragma once

#include "runtime/module/node.h"

/*
 * Carries out `--join`, unless the inviter is a peer already. It keeps trying while the inviter
 * cannot be reached, since nodes may start in any order; a refusal fails the node.
 */
void first_join_start(struct node *node);

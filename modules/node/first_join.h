/* What the settings say about pairing: `--join`, or liteDeployToken and masterEndpoint. */
#pragma once

#include "runtime/module/node.h"

/* Whether they can be used. Any error is ERROR_INVALID, and names the setting. */
int first_join_check(const struct config *config, struct error *err);

struct first_join;

/*
 * Keeps a lite that has an invitation from being ready until it has enrolled and has its first
 * directory. It is freed with the node, and is NULL if the settings ask for nothing.
 */
struct first_join *first_join_new(struct node *node);

/*
 * Takes up the invitation, unless the inviter is a peer already. It keeps trying while the inviter
 * cannot be reached, since nodes may start in any order; a refusal fails the node. It needs the
 * modules running, and does nothing the second time, or for NULL.
 */
void first_join_start(struct first_join *join);

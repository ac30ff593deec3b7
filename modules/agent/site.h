/* What the agent has for all its replicas. It outlives them. */
#pragma once

#include "modules/agent/sweeper.h"
#include "runtime/module/node.h"

struct site {
    struct node *node;
    struct sweeper *sweeper;
    struct sandbox *sandbox;
    struct issuer *issuer;
};

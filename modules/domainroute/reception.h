/*
 * Takes in the directories that masters send. A lite's answer carries its machine document, so when
 * that changes the lite asks for another directory.
 */
#pragma once

#include "runtime/module/node.h"

struct reception;

struct reception *reception_new(struct node *node);
/* Accepts NULL. */
void reception_free(struct reception *reception);

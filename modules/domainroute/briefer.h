/*
 * Keeps each of a master's lite machines and partners supplied with the current directory, and says
 * which of them have it. It remembers nothing that a link coming up would not give it again.
 */
#pragma once

#include "runtime/module/node.h"

struct briefer;

struct briefer *briefer_new(struct node *node);
/* Accepts NULL. */
void briefer_free(struct briefer *briefer);

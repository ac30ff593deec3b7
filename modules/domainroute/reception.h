/*
 * Takes in the directories that masters send. A lite's answer carries its machine document, so when
 * that changes the lite asks for another directory.
 */
#pragma once

#include "runtime/module/node.h"

/* A master takes this many changed directories from a partner at once, and then one a second. */
#define DIRECTORY_CHANGES_BURST 10

struct reception;

struct reception *reception_new(struct node *node);
/* Accepts NULL. */
void reception_free(struct reception *reception);
